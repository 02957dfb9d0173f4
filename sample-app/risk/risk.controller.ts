import { Controller, Get, Param, UseGuards } from '@nestjs/common';
import { BearerAuthGuard } from '../auth/bearer-auth.guard.js';
import { CurrentUser } from '../auth/current-user.decorator.js';
import { Roles, RolesGuard } from '../auth/roles.guard.js';
import { ParseIdPipe } from '../parse-id.pipe.js';
import type { User } from '../users/user.entity.js';
import type { Risk } from './risk-stub.js';
import { RiskService } from './risk.service.js';

@Controller({ path: 'users', version: '1' })
@UseGuards(BearerAuthGuard, RolesGuard)
export class RiskController {
  constructor(private readonly risk: RiskService) {}

  @Get(':id/risk')
  @Roles(['admin'])
  get(@CurrentUser() actor: User, @Param('id', ParseIdPipe) id: number): Promise<Risk> {
    return this.risk.ofTeammate(actor, id);
  }
}
