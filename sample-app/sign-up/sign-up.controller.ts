import { Body, Controller, Post } from '@nestjs/common';
import { ApiSecurity } from '@nestjs/swagger';
import { Plannable } from 'nestjs-plannable';
import { Subscription } from '../billing/subscription.entity.js';
import { Team } from '../teams/team.entity.js';
import { User } from '../users/user.entity.js';
import { SignUpDto } from './sign-up.dto.js';
import { type NewAccount, SignUpService } from './sign-up.service.js';

@Controller({ path: 'sign-up', version: '1' })
@ApiSecurity({})
export class SignUpController {
  constructor(private readonly accounts: SignUpService) {}

  @Post()
  @Plannable({ operation: 'sign_up', anonymous: true, show: [Team, Subscription, User] })
  signUp(@Body() applicant: SignUpDto): Promise<NewAccount> {
    return this.accounts.signUp(applicant);
  }
}
