import { Injectable } from '@nestjs/common';
import { PlanContext } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { StorageService } from '../storage/storage.service.js';
import type { User } from '../users/user.entity.js';
import { WebhooksService } from '../webhooks/webhooks.service.js';
import type { ChangeRetentionDto } from './change-retention.dto.js';
import { ProjectsService } from './projects.service.js';

export interface RetentionChange {
  readonly previousDays: number;
  readonly days: number;
  readonly objectsRecomputed: number;
}

@Injectable()
export class RetentionService {
  constructor(
    private readonly dataSource: DataSource,
    private readonly projects: ProjectsService,
    private readonly storage: StorageService,
    private readonly webhooks: WebhooksService,
    private readonly plan: PlanContext,
  ) {}

  async change(
    actor: User,
    projectId: number,
    { days, expectedRevision }: ChangeRetentionDto,
  ): Promise<RetentionChange> {
    const change = await this.dataSource.transaction(async (manager) => {
      const project = await this.projects.lock(manager, actor, projectId);
      this.plan.expectRevision(project, expectedRevision ?? undefined);
      const previousDays = project.retentionDays;
      if (days === previousDays) return { previousDays, days, objectsRecomputed: 0 };

      const held = days < previousDays ? await this.storage.countUnderLegalHold(manager, projectId) : 0;
      if (held > 0) {
        this.plan.block({
          code: 'legal_hold_active',
          path: '/days',
          message: `A legal hold covers ${held} of the objects in ${project.name}.`,
          repair: `Keep at least ${previousDays} days, or have the hold released.`,
        });
      }

      project.retentionDays = days;
      await manager.save(project);
      const objectsRecomputed = await this.storage.recomputeExpiry(manager, projectId, days);

      const expired = await this.storage.countExpired(manager, projectId);
      if (expired > 0) {
        this.plan.warn({
          code: 'objects_expire_immediately',
          message: `The new expiry is already past for ${expired} of the objects.`,
        });
      }
      return { previousDays, days, objectsRecomputed };
    });

    if (days !== change.previousDays) {
      await this.webhooks.publish('project.retention_changed', { projectId, ...change });
    }
    return change;
  }
}
