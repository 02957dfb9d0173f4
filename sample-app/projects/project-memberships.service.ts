import { Injectable, NotFoundException } from '@nestjs/common';
import { PlanContext } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { AuditService } from '../audit/audit.service.js';
import { BillingService } from '../billing/billing.service.js';
import { MailService } from '../mail/mail.service.js';
import { User } from '../users/user.entity.js';
import { WebhooksService } from '../webhooks/webhooks.service.js';
import type { GrantRoleDto } from './grant-role.dto.js';
import { ProjectMembership } from './project-membership.entity.js';
import { Project } from './project.entity.js';
import { ProjectsService } from './projects.service.js';

@Injectable()
export class ProjectMembershipsService {
  constructor(
    private readonly dataSource: DataSource,
    private readonly projects: ProjectsService,
    private readonly billing: BillingService,
    private readonly audit: AuditService,
    private readonly mail: MailService,
    private readonly webhooks: WebhooksService,
    private readonly plan: PlanContext,
  ) {}

  async grant(
    actor: User,
    projectId: number,
    { userId, role, expectedRevision }: GrantRoleDto,
  ): Promise<ProjectMembership> {
    const { project, user, membership, created } = await this.dataSource.transaction(async (manager) => {
      const project = await this.projects.lock(manager, actor, projectId);
      this.plan.expectRevision(project, expectedRevision ?? undefined);

      const user = await manager.findOneBy(User, { id: userId, teamId: actor.teamId });
      if (!user)
        throw new NotFoundException({ code: 'user_not_found', message: `Your team has no user ${userId}.` });
      if (user.status === 'suspended') {
        this.plan.block({
          code: 'account_suspended',
          path: '/userId',
          message: `${user.name}'s account is suspended.`,
          repair: 'Reactivate the account first.',
        });
      }

      const existing = await manager.findOneBy(ProjectMembership, { projectId, userId });
      if (existing) {
        this.plan.block({
          code: existing.role === role ? 'already_member' : 'conflicting_role',
          path: '/role',
          message: `${user.name} already has the ${existing.role} role in ${project.name}.`,
          repair: 'A user has one role in a project. Keep that role, or have it withdrawn first.',
        });
        return { project, user, membership: existing, created: false };
      }

      if (!(await this.billing.takeSeat(manager, project.teamId))) {
        this.plan.block({
          code: 'no_seat_left',
          message: "Every seat of the team's subscription is taken.",
          repair: 'Free a seat, or buy another.',
        });
      }

      const membership = await manager.save(manager.create(ProjectMembership, { projectId, userId, role }));
      await manager.increment(Project, { id: projectId }, 'memberCount', 1);
      await this.audit.record(manager, actor, 'project.role_granted', { membershipId: membership.id, role });
      return { project, user, membership, created: true };
    });

    if (created) {
      await this.mail.sendInvitation(user, project, membership);
      await this.webhooks.publish('project.role_granted', {
        membershipId: membership.id,
        projectId,
        userId,
        role,
      });
    }
    return membership;
  }
}
