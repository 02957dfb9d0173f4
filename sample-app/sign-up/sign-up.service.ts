import { ConflictException, Injectable } from '@nestjs/common';
import { randomBytes } from 'node:crypto';
import { DataSource } from 'typeorm';
import { hashToken } from '../auth/token-hash.js';
import { Subscription } from '../billing/subscription.entity.js';
import { Team } from '../teams/team.entity.js';
import { User } from '../users/user.entity.js';
import type { SignUpDto } from './sign-up.dto.js';

const FREE_TIER = { seatLimit: 3, seatsUsed: 0, maxProjectQuotaGb: 5 };

export interface NewAccount {
  readonly teamId: number;
  readonly userId: number;
  /** The admin's bearer token. Only its hash is stored, so it is given this once. */
  readonly token: string;
}

@Injectable()
export class SignUpService {
  constructor(private readonly dataSource: DataSource) {}

  /** Opens a team on the free tier, with its first admin. */
  signUp({ email, name, team }: SignUpDto): Promise<NewAccount> {
    return this.dataSource.transaction(async (manager) => {
      if (await manager.existsBy(User, { email }))
        throw new ConflictException({ code: 'email_taken', message: 'That address has an account already.' });
      const token = randomBytes(32).toString('base64url');
      const { id: teamId } = await manager.save(Team, {
        name: team,
        projectQuotaGb: FREE_TIER.maxProjectQuotaGb,
      });
      await manager.insert(Subscription, { teamId, ...FREE_TIER });
      const admin = await manager.save(User, {
        teamId,
        email,
        name,
        role: 'admin',
        tokenHash: hashToken(token),
      });
      return { teamId, userId: admin.id, token };
    });
  }
}
