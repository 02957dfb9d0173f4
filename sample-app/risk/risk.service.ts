import { Injectable, NotFoundException } from '@nestjs/common';
import { Source } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { Settings } from '../settings.js';
import { User } from '../users/user.entity.js';
import { type Risk, RiskStub } from './risk-stub.js';

@Injectable()
export class RiskService {
  constructor(
    private readonly dataSource: DataSource,
    private readonly settings: Settings,
    private readonly stub: RiskStub,
  ) {}

  async ofTeammate({ teamId }: User, userId: number): Promise<Risk> {
    if (await this.dataSource.manager.existsBy(User, { id: userId, teamId })) return this.read(userId);
    throw new NotFoundException({ code: 'user_not_found', message: `Your team has no user ${userId}.` });
  }

  @Source({ name: 'risk_score', version: (risk: Risk) => risk.version })
  async read(userId: number): Promise<Risk> {
    const response = await fetch(`${this.settings.riskUrl ?? this.stub.url}/scores/${userId}`, {
      signal: AbortSignal.timeout(10_000),
    });
    if (response.ok) return (await response.json()) as Risk;
    await response.body?.cancel();
    throw new Error(`The risk service answered ${response.status} for user ${userId}.`);
  }
}
