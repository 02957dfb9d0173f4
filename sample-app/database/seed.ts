import type { DataSource, EntityManager } from 'typeorm';
import { hashToken } from '../auth/token-hash.js';
import { Subscription } from '../billing/subscription.entity.js';
import { Group } from '../groups/group.entity.js';
import { Membership } from '../groups/membership.entity.js';
import { OnCall } from '../groups/on-call.entity.js';
import { ProjectMembership } from '../projects/project-membership.entity.js';
import { Project } from '../projects/project.entity.js';
import { BYTES_PER_GB } from '../storage/storage.service.js';
import { StoredObject } from '../storage/stored-object.entity.js';
import { Team } from '../teams/team.entity.js';
import { User } from '../users/user.entity.js';

/**
 * In team 1, Ada and Grace are admins, Max is a member and Iris approves plans.
 * Olga is the admin of team 2, which has no free seat.
 */
export const SAMPLE_TOKENS = {
  ada: 'sample-token-ada',
  grace: 'sample-token-grace',
  max: 'sample-token-max',
  iris: 'sample-token-iris',
  olga: 'sample-token-olga',
} as const;

const HOUR_MS = 3_600_000;
const RETENTION_DAYS = 30;

/** Fills an empty database with made-up teams. The ages of their data count back from `now`. */
export function seedIfEmpty(dataSource: DataSource, now = new Date()): Promise<void> {
  return dataSource.transaction(async (manager) => {
    if (await manager.exists(Team)) return;
    const team = await seedMainTeam(manager, now);
    await seedFullTeam(manager, now);
    await addUser(manager, team, 'Iris', { role: 'approver', tokenHash: hashToken(SAMPLE_TOKENS.iris) });
  });
}

async function seedMainTeam(manager: EntityManager, now: Date): Promise<Team> {
  const team = await manager.save(Team, { name: 'Example Inc', projectQuotaGb: 100 });
  await manager.insert(Subscription, {
    teamId: team.id,
    seatLimit: 10,
    seatsUsed: 1,
    maxProjectQuotaGb: 500,
  });

  const ada = await addUser(manager, team, 'Ada', { role: 'admin', tokenHash: hashToken(SAMPLE_TOKENS.ada) });
  const grace = await addUser(manager, team, 'Grace', {
    role: 'admin',
    tokenHash: hashToken(SAMPLE_TOKENS.grace),
  });
  const max = await addUser(manager, team, 'Max', { tokenHash: hashToken(SAMPLE_TOKENS.max) });
  await addUser(manager, team, 'Sam', { status: 'suspended' });
  await addUser(manager, team, 'Nina');
  const contractors: User[] = [];
  for (let number = 1; number <= 40; number++) {
    const name = `Contractor ${String(number).padStart(2, '0')}`;
    contractors.push(await addUser(manager, team, name, { employment: 'contractor' }));
  }

  const support = await addGroup(manager, team, 'Production support', [
    ada,
    grace,
    max,
    ...contractors.slice(0, 37),
  ]);
  const database = await addGroup(
    manager,
    team,
    'Database support',
    [grace, ...contractors.slice(0, 3)],
    support,
  );
  await addGroup(manager, team, 'Backup operators', contractors.slice(2, 4), database);
  await addGroup(manager, team, 'Design', contractors.slice(35));
  await putOnCall(manager, support, 'api', [grace, ...contractors.slice(3, 7)]);
  await putOnCall(manager, support, 'payments', [max, ...contractors.slice(7, 9)]);

  const website = await addProject(manager, team, 'Website', { objects: 18, eachGb: 4 }, now);
  await addProject(manager, team, 'Contracts', { objects: 5, eachGb: 12, held: 2 }, now);
  await addProject(manager, team, 'Analytics', { objects: 4, eachGb: 20 }, now);
  await addProject(manager, team, 'Handbook', { objects: 2, eachGb: 1 }, now);
  await addProject(manager, team, 'Archive', { objects: 3, eachGb: 40 }, now);
  await addViewer(manager, website, max, now);
  return team;
}

async function seedFullTeam(manager: EntityManager, now: Date): Promise<void> {
  const team = await manager.save(Team, { name: 'Sample Ltd', projectQuotaGb: 100 });
  await manager.insert(Subscription, { teamId: team.id, seatLimit: 1, seatsUsed: 1, maxProjectQuotaGb: 100 });
  const olga = await addUser(manager, team, 'Olga', {
    role: 'admin',
    tokenHash: hashToken(SAMPLE_TOKENS.olga),
  });
  await addUser(manager, team, 'Omar');
  await addViewer(
    manager,
    await addProject(manager, team, 'Catalog', { objects: 2, eachGb: 30 }, now),
    olga,
    now,
  );
}

function addUser(manager: EntityManager, team: Team, name: string, rest: Partial<User> = {}): Promise<User> {
  const email = `${name.toLowerCase().replace(' ', '')}@example.com`;
  return manager.save(manager.create(User, { teamId: team.id, name, email, ...rest }));
}

async function addGroup(
  manager: EntityManager,
  team: Team,
  name: string,
  members: User[],
  parent?: Group,
): Promise<Group> {
  const group = await manager.save(
    manager.create(Group, { teamId: team.id, name, parentId: parent?.id ?? null }),
  );
  await manager.insert(
    Membership,
    members.map((user) => ({ groupId: group.id, userId: user.id })),
  );
  return group;
}

async function putOnCall(manager: EntityManager, group: Group, rota: string, users: User[]): Promise<void> {
  for (const user of users) {
    const membership = await manager.findOneByOrFail(Membership, { groupId: group.id, userId: user.id });
    await manager.insert(OnCall, { membershipId: membership.id, rota });
  }
}

/** The objects were uploaded a day apart, the newest half a day ago. */
async function addProject(
  manager: EntityManager,
  team: Team,
  name: string,
  { objects, eachGb, held = 0 }: { objects: number; eachGb: number; held?: number },
  now: Date,
): Promise<Project> {
  const project = await manager.save(
    manager.create(Project, { teamId: team.id, name, retentionDays: RETENTION_DAYS }),
  );
  await manager.insert(
    StoredObject,
    Array.from({ length: objects }, (_, index) => {
      const uploaded = now.getTime() - (index * 24 + 12) * HOUR_MS;
      return {
        projectId: project.id,
        path: `exports/${index + 1}.tar`,
        sizeBytes: String(eachGb * BYTES_PER_GB),
        legalHold: index < held,
        uploadedAt: new Date(uploaded),
        expiresAt: new Date(uploaded + RETENTION_DAYS * 24 * HOUR_MS),
      };
    }),
  );
  return project;
}

async function addViewer(manager: EntityManager, project: Project, user: User, now: Date): Promise<void> {
  await manager.insert(ProjectMembership, {
    projectId: project.id,
    userId: user.id,
    role: 'viewer',
    createdAt: now,
  });
  await manager.increment(Project, { id: project.id }, 'memberCount', 1);
}
