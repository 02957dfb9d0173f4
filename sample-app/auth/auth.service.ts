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

  /** An approver answers for their own team. The plan's audit event says whose team that is. */
  async canApprove({ role, teamId }: User, { approval, changes }: Plan): Promise<boolean> {
    const actorId = changes.find(({ table }) => table === 'audit_event')?.rows[0]?.after?.actor_id;
    if (role !== 'approver' || !approval.required || typeof actorId !== 'number') return false;
    return this.users.existsBy({ id: actorId, teamId });
  }
}
