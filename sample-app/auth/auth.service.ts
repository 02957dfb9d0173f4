import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import type { Plan } from 'nestjs-plannable';
import { Repository } from 'typeorm';
import { User } from '../users/user.entity.js';
import { hashToken } from './token-hash.js';

@Injectable()
export class AuthService {
  constructor(@InjectRepository(User) private readonly users: Repository<User>) {}

  findActiveUser(token: string): Promise<User | null> {
    return this.users.findOneBy({ tokenHash: hashToken(token), status: 'active' });
  }

  /** An approver answers for the plans of their own team that need approval. */
  async canApprove({ role, teamId }: User, { approval }: Plan, proposer: string): Promise<boolean> {
    return role === 'approver' && approval.required && this.users.existsBy({ id: Number(proposer), teamId });
  }
}
