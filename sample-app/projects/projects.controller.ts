import {
  Body,
  Controller,
  Delete,
  Get,
  Param,
  ParseFilePipe,
  Patch,
  Post,
  UploadedFile,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { FileInterceptor } from '@nestjs/platform-express';
import { ApiBody, ApiConsumes } from '@nestjs/swagger';
import { Plannable } from 'nestjs-plannable';
import { AuditEvent } from '../audit/audit-event.entity.js';
import { BearerAuthGuard } from '../auth/bearer-auth.guard.js';
import { CurrentUser } from '../auth/current-user.decorator.js';
import { Roles, RolesGuard } from '../auth/roles.guard.js';
import { Subscription } from '../billing/subscription.entity.js';
import { ParseIdPipe } from '../parse-id.pipe.js';
import type { StorageUsage } from '../storage/storage.service.js';
import { StoredObject } from '../storage/stored-object.entity.js';
import { deletionSummary, grantSummary, retentionSummary } from '../summaries.js';
import type { User } from '../users/user.entity.js';
import { ChangeRetentionDto } from './change-retention.dto.js';
import { GrantRoleDto } from './grant-role.dto.js';
import { ObjectsService } from './objects.service.js';
import { ProjectMembership } from './project-membership.entity.js';
import { ProjectMembershipsService } from './project-memberships.service.js';
import { Project } from './project.entity.js';
import { ProjectsService } from './projects.service.js';
import { type RetentionChange, RetentionService } from './retention.service.js';

@Controller({ path: 'projects', version: '1' })
@UseGuards(BearerAuthGuard, RolesGuard)
export class ProjectsController {
  constructor(
    private readonly projects: ProjectsService,
    private readonly memberships: ProjectMembershipsService,
    private readonly retention: RetentionService,
    private readonly objects: ObjectsService,
  ) {}

  @Get(':id')
  get(@CurrentUser() actor: User, @Param('id', ParseIdPipe) id: number): Promise<Project> {
    return this.projects.get(actor, id);
  }

  @Post(':id/memberships')
  @Roles(['admin'])
  @Plannable({
    operation: 'grant_project_role',
    show: [ProjectMembership, Project, Subscription, AuditEvent],
    summary: grantSummary,
  })
  grantRole(
    @CurrentUser() actor: User,
    @Param('id', ParseIdPipe) id: number,
    @Body() grant: GrantRoleDto,
  ): Promise<ProjectMembership> {
    return this.memberships.grant(actor, id, grant);
  }

  @Patch(':id/retention')
  @Roles(['admin'])
  @Plannable({
    operation: 'change_project_retention',
    show: [Project, StoredObject],
    summary: retentionSummary,
  })
  changeRetention(
    @CurrentUser() actor: User,
    @Param('id', ParseIdPipe) id: number,
    @Body() change: ChangeRetentionDto,
  ): Promise<RetentionChange> {
    return this.retention.change(actor, id, change);
  }

  @Get(':id/usage')
  usage(@CurrentUser() actor: User, @Param('id', ParseIdPipe) id: number): Promise<StorageUsage> {
    return this.objects.usage(actor, id);
  }

  @Post(':id/objects')
  @UseInterceptors(FileInterceptor('file', { limits: { fileSize: 10_000_000 } }))
  @ApiConsumes('multipart/form-data')
  @ApiBody({
    schema: {
      type: 'object',
      required: ['file'],
      properties: { file: { type: 'string', format: 'binary' } },
    },
  })
  @Plannable({ operation: 'upload_object', show: [StoredObject] })
  uploadObject(
    @CurrentUser() actor: User,
    @Param('id', ParseIdPipe) id: number,
    @UploadedFile(new ParseFilePipe()) file: Readonly<{ originalname: string; buffer: Buffer }>,
  ): Promise<StoredObject> {
    return this.objects.upload(actor, id, file.originalname, file.buffer);
  }

  @Delete(':id/objects/:objectId')
  @Roles(['admin'])
  @Plannable({ operation: 'delete_stored_object', show: [StoredObject], summary: deletionSummary })
  deleteObject(
    @CurrentUser() actor: User,
    @Param('id', ParseIdPipe) id: number,
    @Param('objectId', ParseIdPipe) objectId: number,
  ): Promise<StoredObject> {
    return this.objects.delete(actor, id, objectId);
  }
}
