import { CACHE_MANAGER } from '@nestjs/cache-manager';
import { ConflictException, Inject, Injectable, NotFoundException } from '@nestjs/common';
import type { Cache } from 'cache-manager';
import { PlanContext } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { ObjectFiles } from '../storage/object-files.js';
import { StorageService, type StorageUsage, uploadsBlocked } from '../storage/storage.service.js';
import { StoredObject } from '../storage/stored-object.entity.js';
import { Team } from '../teams/team.entity.js';
import type { User } from '../users/user.entity.js';
import { ProjectsService } from './projects.service.js';

const USAGE_TTL_MS = 60_000;
const DAY_MS = 86_400_000;

export const usageKey = (projectId: number): string => `usage:${projectId}`;

@Injectable()
export class ObjectsService {
  constructor(
    private readonly dataSource: DataSource,
    private readonly projects: ProjectsService,
    private readonly storage: StorageService,
    private readonly files: ObjectFiles,
    private readonly plan: PlanContext,
    @Inject(CACHE_MANAGER) private readonly cache: Cache,
  ) {}

  async usage(actor: User, projectId: number): Promise<StorageUsage> {
    // The cache serves every team, so access is checked first.
    await this.projects.get(actor, projectId);
    const measure = (): Promise<StorageUsage> => this.storage.usageOf(this.dataSource.manager, projectId);
    return this.cache.wrap(usageKey(projectId), measure, USAGE_TTL_MS);
  }

  async upload(actor: User, projectId: number, path: string, contents: Buffer): Promise<StoredObject> {
    const object = await this.dataSource.transaction(async (manager) => {
      const { retentionDays } = await this.projects.lock(manager, actor, projectId);
      const { projectQuotaGb } = await manager.findOneByOrFail(Team, { id: actor.teamId });
      if (uploadsBlocked(await this.storage.usageOf(manager, projectId), projectQuotaGb))
        throw new ConflictException({ code: 'quota_reached', message: 'The project has used its quota.' });
      if (await manager.existsBy(StoredObject, { projectId, path }))
        throw new ConflictException({ code: 'path_taken', message: `The project already has ${path}.` });
      const uploadedAt = new Date();
      const expiresAt = new Date(uploadedAt.getTime() + retentionDays * DAY_MS);
      const fields = { projectId, path, sizeBytes: String(contents.length), uploadedAt, expiresAt };
      return manager.save(manager.create(StoredObject, fields));
    });
    await this.cache.del(usageKey(projectId));
    await this.files.write(object, contents);
    return object;
  }

  async delete(actor: User, projectId: number, objectId: number): Promise<StoredObject> {
    const deleted = await this.dataSource.transaction(async (manager) => {
      await this.projects.lock(manager, actor, projectId);
      const object =
        (await manager.findOneBy(StoredObject, { id: objectId, projectId })) ?? notFound(objectId);
      if (object.legalHold) {
        this.plan.block({
          code: 'legal_hold_active',
          message: `A legal hold covers ${object.path}.`,
          repair: 'Have the hold released.',
        });
      }
      await manager.delete(StoredObject, object.id);
      return object;
    });
    await this.cache.del(usageKey(projectId));
    await this.files.remove(deleted);
    return deleted;
  }
}

function notFound(id: number): never {
  throw new NotFoundException({ code: 'object_not_found', message: `The project has no object ${id}.` });
}
