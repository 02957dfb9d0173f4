import { Injectable } from '@nestjs/common';
import { type EntityManager, LessThanOrEqual } from 'typeorm';
import { StoredObject } from './stored-object.entity.js';

export const BYTES_PER_GB = 1e9;

export interface ProjectUsage {
  readonly projectId: number;
  readonly name: string;
  readonly usedGb: number;
}

export interface StorageUsage {
  readonly objects: number;
  readonly usedGb: number;
}

export function uploadsBlocked({ usedGb }: Pick<ProjectUsage, 'usedGb'>, quotaGb: number): boolean {
  return usedGb >= quotaGb;
}

@Injectable()
export class StorageService {
  /** The team's projects that store anything. */
  async usageByProject(manager: EntityManager, teamId: number): Promise<ProjectUsage[]> {
    const rows = await manager
      .createQueryBuilder(StoredObject, 'object')
      .innerJoin('object.project', 'project')
      .select('project.id', 'projectId')
      .addSelect('project.name', 'name')
      .addSelect('SUM(object.sizeBytes)', 'bytes')
      .where('project.teamId = :teamId', { teamId })
      .groupBy('project.id')
      .orderBy('project.id')
      .getRawMany<{ projectId: number; name: string; bytes: string }>();
    return rows.map(({ projectId, name, bytes }) => ({
      projectId,
      name,
      usedGb: Number(bytes) / BYTES_PER_GB,
    }));
  }

  async usageOf(manager: EntityManager, projectId: number): Promise<StorageUsage> {
    const usage = await manager
      .createQueryBuilder(StoredObject, 'object')
      .select('COUNT(*)', 'objects')
      .addSelect('COALESCE(SUM(object.sizeBytes), 0)', 'bytes')
      .where({ projectId })
      .getRawOne<{ objects: string; bytes: string }>();
    return { objects: Number(usage!.objects), usedGb: Number(usage!.bytes) / BYTES_PER_GB };
  }

  countUnderLegalHold(manager: EntityManager, projectId: number): Promise<number> {
    return manager.countBy(StoredObject, { projectId, legalHold: true });
  }

  countExpired(manager: EntityManager, projectId: number): Promise<number> {
    return manager.countBy(StoredObject, { projectId, expiresAt: LessThanOrEqual(new Date()) });
  }

  /** Sets each object to expire that many days after its upload, and gives the number of objects. */
  async recomputeExpiry(manager: EntityManager, projectId: number, days: number): Promise<number> {
    const { affected } = await manager
      .createQueryBuilder()
      .update(StoredObject)
      // In hours, because an interval of days follows the session's daylight saving time.
      .set({ expiresAt: () => 'uploaded_at + make_interval(hours => :hours)' })
      .where({ projectId })
      .setParameter('hours', days * 24)
      .execute();
    return affected ?? 0;
  }
}
