import { Injectable, NotFoundException } from '@nestjs/common';
import { PlanContext } from 'nestjs-plannable';
import { DataSource, type EntityManager, type FindOneOptions } from 'typeorm';
import { AuditService } from '../audit/audit.service.js';
import { BillingService, type SeatPurchase } from '../billing/billing.service.js';
import { type ProjectUsage, StorageService, uploadsBlocked } from '../storage/storage.service.js';
import type { User } from '../users/user.entity.js';
import { WebhooksService } from '../webhooks/webhooks.service.js';
import type { BuySeatsDto } from './buy-seats.dto.js';
import type { ChangeQuotaDto } from './change-quota.dto.js';
import { Team } from './team.entity.js';

export interface ProjectStorage extends ProjectUsage {
  readonly uploadsBlocked: boolean;
}

export interface Seats {
  readonly free: number;
}

@Injectable()
export class TeamsService {
  constructor(
    private readonly dataSource: DataSource,
    private readonly audit: AuditService,
    private readonly billing: BillingService,
    private readonly storage: StorageService,
    private readonly webhooks: WebhooksService,
    private readonly plan: PlanContext,
  ) {}

  async listStorage(actor: User, teamId: number): Promise<ProjectStorage[]> {
    const { manager } = this.dataSource;
    const team = await this.find(manager, actor, teamId);
    const projects = await this.storage.usageByProject(manager, teamId);
    return projects.map((usage) => ({
      ...usage,
      uploadsBlocked: uploadsBlocked(usage, team.projectQuotaGb),
    }));
  }

  async changeQuota(actor: User, teamId: number, { projectQuotaGb }: ChangeQuotaDto): Promise<Team> {
    const { team, previousGb } = await this.dataSource.transaction(async (manager) => {
      const team = await this.find(manager, actor, teamId, { mode: 'pessimistic_write' });
      const previousGb = team.projectQuotaGb;

      const maxGb = await this.billing.maxProjectQuotaGb(manager, teamId);
      if (projectQuotaGb > maxGb) {
        this.plan.block({
          code: 'quota_exceeds_subscription',
          path: '/projectQuotaGb',
          message: `The subscription allows ${maxGb} GB a project.`,
          repair: `Ask for ${maxGb} GB or less, or upgrade the subscription.`,
        });
      }

      for (const usage of await this.storage.usageByProject(manager, teamId)) {
        const blocked = uploadsBlocked(usage, projectQuotaGb);
        if (blocked === uploadsBlocked(usage, previousGb)) continue;
        this.plan.derive(
          blocked ? 'uploads_blocked' : 'uploads_resumed',
          { ...usage },
          { cause: 'project quota' },
        );
      }

      team.projectQuotaGb = projectQuotaGb;
      return { team: await manager.save(team), previousGb };
    });

    if (projectQuotaGb !== previousGb) {
      await this.webhooks.publish('team.quota_changed', { teamId, previousGb, projectQuotaGb });
    }
    return team;
  }

  async seats(actor: User, teamId: number): Promise<Seats> {
    const { manager } = this.dataSource;
    await this.find(manager, actor, teamId);
    return { free: await this.billing.freeSeats(manager, teamId) };
  }

  buySeats(actor: User, teamId: number, { seats }: BuySeatsDto): Promise<SeatPurchase> {
    return this.dataSource.transaction(async (manager) => {
      await this.find(manager, actor, teamId);
      const purchase = await this.billing.buySeats(manager, teamId, seats);
      await this.audit.record(manager, actor, 'seats_bought', { teamId, seats, ...purchase });
      return purchase;
    });
  }

  private async find(
    manager: EntityManager,
    actor: User,
    id: number,
    lock?: FindOneOptions['lock'],
  ): Promise<Team> {
    const team = id === actor.teamId && (await manager.findOne(Team, { where: { id }, lock }));
    if (!team) throw new NotFoundException({ code: 'team_not_found', message: `You are not in team ${id}.` });
    return team;
  }
}
