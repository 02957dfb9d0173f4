import { Injectable } from '@nestjs/common';
import type { EntityManager } from 'typeorm';
import type { User } from '../users/user.entity.js';
import { AuditEvent } from './audit-event.entity.js';

@Injectable()
export class AuditService {
  /** Takes the caller's transaction, so that the record and the change commit together. */
  async record(
    manager: EntityManager,
    actor: User,
    action: string,
    detail: AuditEvent['detail'],
  ): Promise<void> {
    await manager.insert(AuditEvent, { actorId: actor.id, action, detail });
  }
}
