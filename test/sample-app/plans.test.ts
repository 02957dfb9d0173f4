import type { Plan, Problem } from 'nestjs-plannable';
import type { ProjectStorage } from '../../sample-app/teams/teams.service.js';
import { changeQuota, changeRetention, grantRole, removeMembers } from './calls.js';
import { useWorkspace } from './workspace.js';

const workspace = useWorkspace();

const DAY_MS = 86_400_000;

/** The size of every group of changes and effects. */
function counts({ changes, effects }: Plan): Record<string, number> {
  return Object.fromEntries([
    ...changes.map(({ table, action, count }) => [`${table} ${action}`, count]),
    ...effects.map(({ type, count }) => [type, count]),
  ]);
}

const changesTo = (plan: Plan, table: string) => plan.changes.find((group) => group.table === table);
const effectsOf = (plan: Plan, type: string) => plan.effects.find((group) => group.type === type);

it.each([
  ['Gives nina@example.com the editor role in Website', grantRole()],
  ['Removes 37 members from Production support', removeMembers()],
  ['Removes 1 member from Database support', removeMembers({ employment: 'employee' }, 2)],
  ['Removes nobody', removeMembers({ employment: 'employee' }, 4)],
  ['Changes the retention of project 1 from 30 to 14 days', changeRetention()],
  ['Leaves the retention as it is', changeRetention({ days: 30 })],
  ["Changes each project's quota from 100 to 50 GB, which blocks uploads to 3 projects", changeQuota()],
  ['Leaves the quota as it is', changeQuota({ projectQuotaGb: 100 })],
  ['Buys 3 seats for $36.00', { method: 'POST', path: '/v1/teams/1/seats', body: { seats: 3 } }],
])('sums a plan up as: %s', async (summary, call) => {
  expect((await workspace.preview(call)).summary).toBe(summary);
});

describe('granting a role', () => {
  it('shows the membership, the seat, the audit row and the invitation', async () => {
    const plan = await workspace.preview(grantRole());

    expect(counts(plan)).toEqual({
      'project_membership insert': 1,
      'subscription update': 1,
      'project update': 1,
      'audit_event insert': 1,
      invitation_queued: 1,
      webhook_queued: 1,
    });
    expect(changesTo(plan, 'subscription')?.rows).toMatchObject([
      { before: { seats_used: 1 }, after: { seats_used: 2 } },
    ]);
    expect(effectsOf(plan, 'invitation_queued')).toMatchObject({
      kind: 'deferred',
      irreversible: true,
      items: [{ to: 'nina@example.com', project: 'Website', role: 'editor' }],
    });
  });

  it('shows the new id as one unknown wherever it goes, and mails the real one', async () => {
    const plan = await workspace.preview(grantRole());

    const id = changesTo(plan, 'project_membership')?.rows[0]?.key.id;
    expect(id).toEqual({ $unknown: expect.any(String) });
    expect(changesTo(plan, 'audit_event')?.rows).toMatchObject([{ after: { detail: { membershipId: id } } }]);
    expect(effectsOf(plan, 'webhook_queued')?.items).toMatchObject([{ data: { membershipId: id } }]);

    const { result } = await workspace.execute(plan);

    expect(result).toMatchObject({ status: 201, body: { id: 3, userId: 5, role: 'editor' } });
    expect((await workspace.world()).mails).toMatchObject([
      { text: expect.stringMatching(/memberships\/3$/m) },
    ]);
  });

  it("accepts the project's present revision, and lists it among the reads", async () => {
    const { revision } = await workspace.client().expect<{ revision: number }>(200, 'GET', '/v1/projects/1');

    const plan = await workspace.preview(
      grantRole({ userId: 5, role: 'editor', expectedRevision: revision }),
    );

    expect(plan.status).toBe('ready');
    expect(plan.read_revisions).toContainEqual({ resource: 'project/1', revision: String(revision) });
  });
});

describe('removing members', () => {
  it('shows 37 removed, 4 keeping access, 6 off call by cascade and 37 notified', async () => {
    const plan = await workspace.preview(removeMembers());

    expect(counts(plan)).toEqual({
      'membership delete': 37,
      access_retained_via_nested_group: 4,
      'on_call delete': 6,
      notification_queued: 37,
      'audit_event insert': 1,
    });
    expect(changesTo(plan, 'membership')?.cause).toEqual({ type: 'direct' });
    expect(changesTo(plan, 'on_call')?.cause).toEqual({ type: 'cascade', from: 'membership' });
    expect(effectsOf(plan, 'access_retained_via_nested_group')).toMatchObject({
      kind: 'derived',
      cause: 'nested group',
      items: [
        { userId: 6, group: 'Database support' },
        { userId: 7, group: 'Database support' },
        { userId: 8, group: 'Backup operators' },
        { userId: 9, group: 'Backup operators' },
      ],
    });
    expect(plan.validation).toMatchObject([
      { severity: 'warning', code: 'access_outcome_varies', blocks_execution: false },
    ]);
  });

  it('refuses the plan once a colleague puts one more of them on call, and a new plan shows 7', async () => {
    const plan = await workspace.preview(removeMembers());
    await workspace.approve(plan);
    await workspace
      .client('grace')
      .expect(201, 'POST', '/v1/groups/1/on-call', { userId: 30, rota: 'payments' });
    const before = await workspace.world();

    const refusal = await workspace.client().expect<Problem>(409, 'POST', `/plans/${plan.plan_id}/execute`);

    expect(refusal.code).toBe('plan_stale');
    expect(await workspace.world()).toEqual(before);
    expect(changesTo(await workspace.preview(removeMembers()), 'on_call')?.count).toBe(7);
  });

  it('plans nothing when the filter selects nobody', async () => {
    const plan = await workspace.preview(removeMembers({ employment: 'employee' }, 4));

    expect(plan).toMatchObject({ status: 'ready', changes: [], effects: [] });
  });
});

describe('changing retention', () => {
  it('brings the expiry of 18 objects forward by 16 days, from 30 to 14', async () => {
    const plan = await workspace.preview(changeRetention());

    expect(counts(plan)).toEqual({ 'project update': 1, 'stored_object update': 18, webhook_queued: 1 });
    expect(changesTo(plan, 'project')?.rows).toMatchObject([
      { before: { retention_days: 30 }, after: { retention_days: 14 } },
    ]);
    const shifts = changesTo(plan, 'stored_object')?.rows.map(
      ({ before, after }) =>
        Date.parse(after?.expires_at as string) - Date.parse(before?.expires_at as string),
    );
    expect(shifts).toEqual(Array(18).fill(-16 * DAY_MS));
  });

  it('warns of the objects that its own update expires at once', async () => {
    const plan = await workspace.preview(changeRetention());

    expect(plan.validation).toMatchObject([
      {
        severity: 'warning',
        code: 'objects_expire_immediately',
        message: expect.stringContaining('for 4 of'),
      },
    ]);
  });

  it('allows a longer retention under a legal hold', async () => {
    const plan = await workspace.preview(changeRetention({ days: 60 }, 2));

    expect(plan.status).toBe('ready');
    expect(changesTo(plan, 'stored_object')?.count).toBe(5);
  });
});

describe('changing the quota', () => {
  async function blockedProjects(): Promise<string[]> {
    const projects = await workspace.client().expect<ProjectStorage[]>(200, 'GET', '/v1/teams/1/storage');
    return projects.filter(({ uploadsBlocked }) => uploadsBlocked).map(({ name }) => name);
  }

  it('changes one field, and derives the 3 projects whose uploads then really are blocked', async () => {
    const plan = await workspace.preview(changeQuota());

    expect(counts(plan)).toEqual({
      'team update': 1,
      'quota_history insert': 1,
      uploads_blocked: 3,
      webhook_queued: 1,
    });
    expect(changesTo(plan, 'team')).toMatchObject({
      columns: ['project_quota_gb'],
      rows: [{ before: { project_quota_gb: 100 }, after: { project_quota_gb: 50 } }],
    });
    expect(changesTo(plan, 'quota_history')).toMatchObject({
      cause: { type: 'trigger', name: 'record_quota_change', from: 'team' },
      rows: [{ after: { team_id: 1, from_gb: 100, to_gb: 50 } }],
    });
    expect(effectsOf(plan, 'uploads_blocked')).toMatchObject({
      kind: 'derived',
      items: [{ name: 'Website' }, { name: 'Contracts' }, { name: 'Analytics' }],
    });
    expect(await blockedProjects()).toEqual(['Archive']);

    await workspace.execute(plan);

    expect(await blockedProjects()).toEqual(['Website', 'Contracts', 'Analytics', 'Archive']);
  });

  it('derives the project whose uploads resume under a higher quota', async () => {
    const plan = await workspace.preview(changeQuota({ projectQuotaGb: 200 }));

    expect(counts(plan)).toEqual({
      'team update': 1,
      'quota_history insert': 1,
      uploads_resumed: 1,
      webhook_queued: 1,
    });
    expect(effectsOf(plan, 'uploads_resumed')?.items).toMatchObject([{ name: 'Archive' }]);
  });
});
