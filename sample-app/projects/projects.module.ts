import { CacheModule } from '@nestjs/cache-manager';
import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { AuditModule } from '../audit/audit.module.js';
import { BillingModule } from '../billing/billing.module.js';
import { MailModule } from '../mail/mail.module.js';
import { StorageModule } from '../storage/storage.module.js';
import { WebhooksModule } from '../webhooks/webhooks.module.js';
import { ObjectsService } from './objects.service.js';
import { ProjectMembership } from './project-membership.entity.js';
import { ProjectMembershipsService } from './project-memberships.service.js';
import { Project } from './project.entity.js';
import { ProjectsController } from './projects.controller.js';
import { ProjectsService } from './projects.service.js';
import { RetentionService } from './retention.service.js';

@Module({
  imports: [
    TypeOrmModule.forFeature([Project, ProjectMembership]),
    CacheModule.register(),
    AuditModule,
    BillingModule,
    MailModule,
    StorageModule,
    WebhooksModule,
  ],
  controllers: [ProjectsController],
  providers: [ObjectsService, ProjectsService, ProjectMembershipsService, RetentionService],
})
export class ProjectsModule {}
