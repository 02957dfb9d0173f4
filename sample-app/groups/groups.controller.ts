import { Body, Controller, Delete, Get, Param, Post, UseGuards } from '@nestjs/common';
import { Plannable, when } from 'nestjs-plannable';
import { AuditEvent } from '../audit/audit-event.entity.js';
import { BearerAuthGuard } from '../auth/bearer-auth.guard.js';
import { CurrentUser } from '../auth/current-user.decorator.js';
import { Roles, RolesGuard } from '../auth/roles.guard.js';
import { ParseIdPipe } from '../parse-id.pipe.js';
import { removalSummary } from '../summaries.js';
import type { User } from '../users/user.entity.js';
import { GroupsService, type Removal } from './groups.service.js';
import { MemberFilterDto } from './member-filter.dto.js';
import { Membership } from './membership.entity.js';
import { OnCall } from './on-call.entity.js';
import { PutOnCallDto } from './put-on-call.dto.js';

@Controller({ path: 'groups', version: '1' })
@UseGuards(BearerAuthGuard, RolesGuard)
export class GroupsController {
  constructor(private readonly groups: GroupsService) {}

  @Get(':id/members')
  listMembers(@CurrentUser() actor: User, @Param('id', ParseIdPipe) id: number): Promise<User[]> {
    return this.groups.listMembers(actor, id);
  }

  @Delete(':id/members')
  @Roles(['admin'])
  @Plannable({
    operation: 'remove_group_members',
    show: [Membership, OnCall, AuditEvent],
    approval: when.moreRowsThan(10, 'membership'),
    summary: removalSummary,
  })
  removeMembers(
    @CurrentUser() actor: User,
    @Param('id', ParseIdPipe) id: number,
    @Body() filter: MemberFilterDto,
  ): Promise<Removal> {
    return this.groups.removeMembers(actor, id, filter);
  }

  @Post(':id/on-call')
  @Roles(['admin'])
  putOnCall(
    @CurrentUser() actor: User,
    @Param('id', ParseIdPipe) id: number,
    @Body() entitlement: PutOnCallDto,
  ): Promise<OnCall> {
    return this.groups.putOnCall(actor, id, entitlement);
  }
}
