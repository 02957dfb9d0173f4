import { changeQuota, changeRetention, grantRole, removeMembers } from './calls.js';
import { type Call, useWorkspace } from './workspace.js';

const workspace = useWorkspace();

const RULES: [code: string, operation: string, directStatus: number, call: Call][] = [
  ['conflicting_role', 'a grant', 409, grantRole({ userId: 3, role: 'editor' })],
  ['already_member', 'a grant', 409, grantRole({ userId: 3, role: 'viewer' })],
  ['account_suspended', 'a grant', 409, grantRole({ userId: 4, role: 'editor' })],
  ['no_seat_left', 'a grant', 409, { ...grantRole({ userId: 47, role: 'editor' }, 6), as: 'olga' }],
  ['version_conflict', 'a grant', 409, grantRole({ userId: 5, role: 'editor', expectedRevision: 1 })],
  ['user_not_found', 'a grant', 404, grantRole({ userId: 47, role: 'editor' })],
  ['project_not_found', 'a grant', 404, grantRole(undefined, 6)],
  ['group_not_found', 'a removal', 404, { ...removeMembers(), as: 'olga' }],
  ['legal_hold_active', 'a retention change', 409, changeRetention({ days: 14 }, 2)],
  ['version_conflict', 'a retention change', 409, changeRetention({ days: 14, expectedRevision: 1 })],
  ['project_not_found', 'a retention change', 404, changeRetention(undefined, 6)],
  ['quota_exceeds_subscription', 'a quota change', 409, changeQuota({ projectQuotaGb: 501 })],
  ['team_not_found', 'a quota change', 404, changeQuota(undefined, 2)],
];

describe.each(RULES)('%s, for %s', (code, _operation, directStatus, call) => {
  it('blocks the plan, with nothing written', async () => {
    const before = await workspace.world();

    const plan = await workspace.preview(call);

    expect(plan).toMatchObject({ status: 'blocked', executable: false, plan_id: null, links: null });
    expect(plan.validation.filter((issue) => issue.blocks_execution)).toMatchObject([
      { severity: 'error', code },
    ]);
    expect(await workspace.world()).toEqual(before);
  });

  it('refuses the direct call too, with nothing written', async () => {
    const before = await workspace.world();

    expect(await workspace.direct(call)).toMatchObject({ status: directStatus, body: { code } });
    expect(await workspace.world()).toEqual(before);
  });
});

it('lists every blocker of a request in one preview', async () => {
  await workspace.dataSource.query('UPDATE subscription SET seats_used = seat_limit');

  const plan = await workspace.preview(grantRole({ userId: 4, role: 'editor', expectedRevision: 1 }));

  expect(plan.validation.map(({ code }) => code)).toEqual([
    'version_conflict',
    'account_suspended',
    'no_seat_left',
  ]);
});

it.each([
  [['/userId', '/role'], grantRole({ userId: 'five', role: 'owner' })],
  [['/employment'], removeMembers({})],
  [['/days'], changeRetention({ days: 0 })],
  [['/projectQuotaGb'], changeQuota({ projectQuotaGb: 1.5 })],
])('points at the invalid fields %j', async (paths, call) => {
  const plan = await workspace.preview(call);

  expect(plan.status).toBe('blocked');
  expect(plan.validation.map(({ path }) => path)).toEqual(paths);
  expect((await workspace.call(call)).status).toBe(call.service ? 428 : 400);
});
