import { Injectable } from '@nestjs/common';
import { Effect } from 'nestjs-plannable';
import type { Group } from '../groups/group.entity.js';
import type { ProjectMembership } from '../projects/project-membership.entity.js';
import type { Project } from '../projects/project.entity.js';
import type { User } from '../users/user.entity.js';
import { Mailer } from './mailer.js';

/** Mails are unordered, so that one address that fails holds back no other mail. */
@Injectable()
export class MailService {
  constructor(private readonly mailer: Mailer) {}

  @Effect({
    type: 'invitation_queued',
    ordered: false,
    describe: (user: User, project: Project, { role }: ProjectMembership) => ({
      to: user.email,
      project: project.name,
      role,
    }),
  })
  async sendInvitation(user: User, project: Project, membership: ProjectMembership): Promise<void> {
    await this.mailer.send(user.email, `You are invited to ${project.name}`, [
      `Hello ${user.name},`,
      `You now have the ${membership.role} role in ${project.name}.`,
      `https://workspace.example.com/memberships/${membership.id}`,
    ]);
  }

  @Effect({
    type: 'notification_queued',
    ordered: false,
    describe: (user: User, group: Group) => ({ to: user.email, name: user.name, group: group.name }),
  })
  async notifyRemoval(user: User, group: Group, keptThrough?: Group): Promise<void> {
    await this.mailer.send(user.email, `You were removed from ${group.name}`, [
      `Hello ${user.name},`,
      `You are no longer a member of ${group.name}.`,
      keptThrough ? `You keep its access through ${keptThrough.name}.` : 'Your access has ended.',
    ]);
  }
}
