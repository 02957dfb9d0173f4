import { Injectable, NotFoundException } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { PlanContext } from 'nestjs-plannable';
import { DataSource, In, Repository } from 'typeorm';
import { AuditService } from '../audit/audit.service.js';
import { MailService } from '../mail/mail.service.js';
import type { User } from '../users/user.entity.js';
import { Group } from './group.entity.js';
import type { MemberFilterDto } from './member-filter.dto.js';
import { Membership } from './membership.entity.js';
import { OnCall } from './on-call.entity.js';
import type { PutOnCallDto } from './put-on-call.dto.js';

export interface Removal {
  readonly removed: number;
  readonly keptAccess: number;
}

@Injectable()
export class GroupsService {
  constructor(
    @InjectRepository(Group) private readonly groups: Repository<Group>,
    @InjectRepository(Membership) private readonly memberships: Repository<Membership>,
    @InjectRepository(OnCall) private readonly onCall: Repository<OnCall>,
    private readonly dataSource: DataSource,
    private readonly audit: AuditService,
    private readonly mail: MailService,
    private readonly plan: PlanContext,
  ) {}

  async listMembers(actor: User, groupId: number): Promise<User[]> {
    await this.get(actor, groupId);
    const memberships = await this.memberships.find({
      where: { groupId },
      relations: { user: true },
      order: { id: 'ASC' },
    });
    return memberships.map(({ user }) => user);
  }

  async removeMembers(actor: User, groupId: number, { employment }: MemberFilterDto): Promise<Removal> {
    const group = await this.get(actor, groupId);
    const leaving = await this.memberships.find({
      where: { groupId, user: { employment } },
      relations: { user: true },
      order: { id: 'ASC' },
    });
    if (leaving.length === 0) return { removed: 0, keptAccess: 0 };
    const users = leaving.map(({ user }) => user);

    await this.dataSource.transaction(async (manager) => {
      await manager.delete(Membership, { id: In(leaving.map(({ id }) => id)) });
      await this.audit.record(manager, actor, 'group.members_removed', {
        groupId,
        employment,
        count: users.length,
      });
    });

    const keptThrough = await this.accessRoutes(group, users);
    for (const [userId, { name }] of keptThrough) {
      this.plan.derive(
        'access_retained_via_nested_group',
        { userId, group: name },
        { cause: 'nested group' },
      );
    }
    if (keptThrough.size > 0) {
      this.plan.warn({
        code: 'access_outcome_varies',
        message: `Access to ${group.name} stays for ${keptThrough.size} of the ${users.length}, through nested groups.`,
        repair: 'To end their access, remove them from the nested groups too.',
      });
    }

    for (const user of users) await this.mail.notifyRemoval(user, group, keptThrough.get(user.id));
    return { removed: users.length, keptAccess: keptThrough.size };
  }

  async putOnCall(actor: User, groupId: number, { userId, rota }: PutOnCallDto): Promise<OnCall> {
    const group = await this.get(actor, groupId);
    const membership = await this.memberships.findOneBy({ groupId, userId });
    if (!membership) {
      throw new NotFoundException({
        code: 'member_not_found',
        message: `User ${userId} is not in ${group.name}.`,
      });
    }
    const entitlement = { membershipId: membership.id, rota };
    await this.onCall
      .createQueryBuilder()
      .insert()
      .values({ ...entitlement })
      .orIgnore()
      .execute();
    return this.onCall.findOneByOrFail(entitlement);
  }

  private async get({ teamId }: User, id: number): Promise<Group> {
    const group = await this.groups.findOneBy({ id, teamId });
    if (!group)
      throw new NotFoundException({ code: 'group_not_found', message: `Your team has no group ${id}.` });
    return group;
  }

  /** For each of the users who has the group's access, by id, a group that gives it. */
  private async accessRoutes(group: Group, users: User[]): Promise<Map<number, Group>> {
    const memberships = await this.memberships.find({
      where: { groupId: In(await this.idsWithin(group)), userId: In(users.map(({ id }) => id)) },
      relations: { group: true },
      order: { userId: 'ASC', groupId: 'ASC' },
    });
    return new Map(memberships.map((membership) => [membership.userId, membership.group]));
  }

  /** The group's id, and those of the groups nested in it at any depth. */
  private async idsWithin({ id }: Group): Promise<number[]> {
    const rows = await this.groups.query<{ id: number }[]>(
      `WITH RECURSIVE tree AS (
         SELECT id FROM "group" WHERE id = $1
         UNION
         SELECT child.id FROM "group" child JOIN tree ON child.parent_id = tree.id
       )
       SELECT id FROM tree ORDER BY id`,
      [id],
    );
    return rows.map((row) => row.id);
  }
}
