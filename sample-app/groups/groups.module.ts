import { Module } from '@nestjs/common';
import { TypeOrmModule } from '@nestjs/typeorm';
import { AuditModule } from '../audit/audit.module.js';
import { MailModule } from '../mail/mail.module.js';
import { Group } from './group.entity.js';
import { GroupsController } from './groups.controller.js';
import { GroupsService } from './groups.service.js';
import { Membership } from './membership.entity.js';
import { OnCall } from './on-call.entity.js';

@Module({
  imports: [TypeOrmModule.forFeature([Group, Membership, OnCall]), AuditModule, MailModule],
  controllers: [GroupsController],
  providers: [GroupsService],
})
export class GroupsModule {}
