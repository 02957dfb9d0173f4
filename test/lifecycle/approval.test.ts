import { Inject, Injectable } from '@nestjs/common';
import { Effect, PlanEvents, Plannable, Planner, when } from 'nestjs-plannable';
import request from 'supertest';
import { DataSource } from 'typeorm';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';

@Injectable()
class Cleaner {
  constructor(@Inject(DataSource) private readonly dataSource: DataSource) {}

  @Plannable({ operation: 'wipe', approval: () => ['It wipes the table.'] })
  async wipe() {
    await this.dataSource.query('DELETE FROM t');
  }

  @Effect({ type: 'mail' })
  async mail(): Promise<void> {}
}

/** Takes the user from a cookie, as a browser would send it. */
const cookieGuard = {
  canActivate(context) {
    const incoming = context.switchToHttp().getRequest();
    incoming.user = {
      id:
        incoming.headers.cookie?.replace('user=', '') ??
        incoming.headers.authorization?.replace('Bearer ', ''),
    };
    return true;
  },
};

let lab: Lab;
beforeAll(async () => {
  const canApprove = ({ user }, _plan, proposer) =>
    ['ada', 'boss'].includes(user.id) || user.id === `boss-of-${proposer}`;
  lab = await startScriptedApp({
    providers: [Cleaner],
    plannable: { approval: when.moreRowsThan(2) },
    options: { canApprove, guards: [cookieGuard] },
  });
});
afterAll(() => lab.close());
beforeEach(() =>
  lab.reset(
    'CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 30); DELETE FROM plannable.approval',
  ),
);

const removing = (count: number) => (dataSource) => dataSource.query('DELETE FROM t WHERE id <= $1', [count]);
const approveAs = (user: string, plan) => lab.as(user).post(`${plan.links.self}/approve`);
const remaining = async () => (await lab.dataSource.query('TABLE t')).length;

it('a plan within the rule is ready at once', async () => {
  expect((await lab.run(removing(2))).plan.approval).toEqual({ required: false, reasons: [] });
});

it('a plan past the rule waits for an hour, and runs once someone else has approved it', async () => {
  const events = [];
  const stops = (['plan.approval_requested', 'plan.approved'] as const).map((type) =>
    lab.app.get(PlanEvents).on(type, () => events.push(type)),
  );
  const plan = await lab.preview(removing(3));
  expect(plan).toMatchObject({
    status: 'awaiting_approval',
    executable: false,
    approval: { required: true, reasons: ['It changes 3 rows, which is more than 2.'] },
  });
  expect(Math.round((Date.parse(plan.expires_at) - Date.now()) / 60_000)).toBe(60);
  expect((await lab.execute(plan).expect(403)).body.code).toBe('approval_required');

  const { body: approved } = await approveAs('boss', plan).expect(200);
  expect(approved).toMatchObject({
    status: 'ready',
    executable: true,
    approval: { approved_by: 'boss', approved_at: expect.any(String) },
  });
  await approveAs('boss', plan).expect(200, approved);
  await lab.as('boss').post(plan.links.execute).expect(404);
  await lab.execute(plan).expect(200);
  expect([await remaining(), events]).toEqual([27, ['plan.approval_requested', 'plan.approved']]);
  for (const stop of stops) stop();
});

it('neither a direct call, the proposer, a stranger nor a second plan gets round an approval', async () => {
  const [plan, twin] = [await lab.preview(removing(3)), await lab.preview(removing(3))];
  expect((await lab.direct(removing(3)).expect(428)).body.code).toBe('plan_required');
  expect((await approveAs('ada', plan).expect(403)).body.code).toBe('self_approval');
  await approveAs('stranger', plan).expect(404);
  await lab.execute(plan).expect(403);
  await approveAs('boss', plan).expect(200);
  await lab.execute(twin).expect(403);
  expect(await remaining()).toBe(30);
});

it('an approved plan still goes stale', async () => {
  const plan = await lab.preview(removing(3));
  await approveAs('boss', plan);
  await lab.dataSource.query('INSERT INTO t VALUES (0)');
  expect((await lab.execute(plan)).body.code).toBe('plan_stale');
});

it('an approver lists, reads, pages and rejects the plans of others', async () => {
  const plan = await lab.preview(removing(25));
  const listed = async (user) =>
    (await lab.as(user).get('/plans').expect(200)).body.plans.map(({ plan_id }) => plan_id);
  expect([await listed('boss'), await listed('ada'), await listed('stranger')]).toEqual([
    [plan.plan_id],
    [],
    [],
  ]);
  expect((await lab.as('boss').get(plan.changes[0].next).expect(200)).body.rows).toHaveLength(5);

  await lab.as('boss').delete(plan.links.self).expect(200);
  expect((await lab.execute(plan)).body).toMatchObject({
    code: 'plan_revoked',
    detail: 'The plan was rejected by boss.',
  });
  await approveAs('boss', plan).expect(409);
  expect(await listed('boss')).toEqual([]);
});

it('canApprove is told the proposer, and the plans of other tenants do not crowd out the list', async () => {
  lab.use(removing(3));
  const propose = async (user) => (await lab.as(user).post('/run/plan').expect(200)).body;
  const foreign = await propose('bob');
  for (let made = 1; made < 55; made++) await propose('bob');
  const own = await propose('eve');

  await lab.as('boss-of-eve').get(foreign.links.self).expect(404);
  await approveAs('boss-of-eve', foreign).expect(404);
  const list = async (user, path = '/plans') => (await lab.as(user).get(path).expect(200)).body;
  expect(await list('boss-of-eve')).toMatchObject({ plans: [{ plan_id: own.plan_id }], next: null });
  const first = await list('boss-of-bob');
  const second = await list('boss-of-bob', first.next);
  expect([first.plans.length, second.plans.length, second.next]).toEqual([50, 5, null]);
  await approveAs('boss-of-eve', own).expect(200);
});

it.each([
  [{ 'Sec-Fetch-Site': 'cross-site' }, 403],
  [{ 'Sec-Fetch-Site': 'same-site' }, 403],
  [{ Origin: 'https://other.example' }, 403],
  [{ Origin: 'null' }, 403],
  [{ 'Sec-Fetch-Site': 'same-origin' }, 200],
])('a post with the approver’s cookie and %j gives %i', async (headers, status) => {
  const plan = await lab.preview(removing(3));
  await request(lab.url)
    .post(`${plan.links.self}/approve`)
    .set({ Cookie: 'user=boss', ...headers })
    .expect(status);
  await lab.execute(plan).expect(status);
});

it('a provider’s method that needs approval runs only through its own approved plan', async () => {
  const [planner, cleaner] = [lab.app.get(Planner), lab.app.get(Cleaner)];
  await expect(cleaner.wipe()).rejects.toMatchObject({ code: 'plan_required' });
  expect(blockers(await lab.preview(() => cleaner.wipe().catch(() => {})))).toEqual(['plan_required']);

  const { plan_id: id } = await planner.preview('wipe', [], { caller: 'job' });
  await expect(planner.approve(id, { caller: 'job' })).rejects.toMatchObject({ code: 'self_approval' });
  await expect(planner.execute(id, { caller: 'job' })).rejects.toMatchObject({ code: 'approval_required' });
  await planner.approve(id, { caller: 'boss' });
  await planner.execute(id, { caller: 'job' });
  expect(await remaining()).toBe(0);
});

it('an approval rule with nobody to approve fails at start-up', async () => {
  await expect(
    startScriptedApp({ database: lab.database, plannable: { approval: () => true } }),
  ).rejects.toThrow(/Add canApprove/);
});

it('the ready-made rules give their reasons, and compose', async () => {
  const plan = await lab.preview(async (dataSource, context) => {
    await removing(2)(dataSource);
    await lab.app.get(Cleaner).mail();
    context.assume({ dependency: 'tax', message: 'Rates hold.' });
  });
  expect(
    when.any(
      when.irreversible(),
      when.sends('mail', 'sms'),
      when.changes('t', 'u'),
      when.assumes(),
      when.moreRowsThan(1, 't'),
      () => false,
    )(plan),
  ).toEqual([
    '1 mail cannot be undone.',
    'It has the effect mail.',
    'It changes t.',
    'It rests on an assumption about tax.',
    'It changes 2 t rows, which is more than 1.',
  ]);
  expect([
    when.all(when.assumes(), when.moreRowsThan(2))(plan),
    when.all(when.sends('mail'), () => true)(plan).length,
  ]).toEqual([[], 2]);
});
