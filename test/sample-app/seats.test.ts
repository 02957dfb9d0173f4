import { PaymentStub } from '../../sample-app/payments/payment-stub.js';
import { until } from '../support/until.js';
import { useWorkspace } from './workspace.js';

const workspace = useWorkspace();
const buySeats = (seats = 3, team = 1) => ({
  method: 'POST',
  path: `/v1/teams/${team}/seats`,
  body: { seats },
});
const execute = (plan) => workspace.client().send<{ code }>('POST', `/plans/${plan.plan_id}/execute`);

let stub: PaymentStub;
beforeEach(() => {
  stub = workspace.app.get(PaymentStub);
  stub.clear();
});

it('a preview shows the price and charges nothing', async () => {
  const before = await workspace.world();

  const plan = await workspace.preview(buySeats());

  expect(plan).toMatchObject({
    status: 'ready',
    changes: [
      { table: 'subscription', rows: [{ before: { seat_limit: 10 }, after: { seat_limit: 13 } }] },
      { table: 'audit_event', action: 'insert' },
    ],
    effects: [
      { type: 'card_charged', kind: 'inline', irreversible: false, items: [{ teamId: 1, cents: 3600 }] },
    ],
    assumptions: [{ dependency: 'card_charged' }],
  });
  expect(JSON.stringify(plan)).not.toContain('ch_preview');
  expect(stub.requests).toEqual([]);
  expect(await workspace.world()).toEqual(before);
});

it('a stale plan never charges', async () => {
  const plan = await workspace.preview(buySeats());
  await workspace.dataSource.query('UPDATE subscription SET seat_limit = 20 WHERE team_id = 1');
  const before = await workspace.world();

  expect(await execute(plan)).toMatchObject({ status: 409, body: { code: 'plan_stale' } });

  expect(stub.requests).toEqual([]);
  expect(await workspace.world()).toEqual(before);
});

it('execute charges once however often it is sent, and stores the real charge', async () => {
  const plan = await workspace.preview(buySeats());

  const answers = [...(await Promise.all([execute(plan), execute(plan)])), await execute(plan)];

  expect(stub.requests).toMatchObject([{ path: '/charges' }]);
  expect(stub.charges).toMatchObject([{ teamId: 1, cents: 3600, refunded: false }]);
  const purchase = { seatLimit: 13, cents: 3600, chargeId: stub.charges[0]!.id };
  expect(answers).toMatchObject(answers.map(() => ({ status: 200, body: { result: { body: purchase } } })));
  expect(await workspace.dataSource.query('SELECT detail FROM audit_event')).toMatchObject([
    { detail: purchase },
  ]);
});

describe('when COMMIT fails', () => {
  afterEach(() => workspace.dataSource.query('DROP FUNCTION refuse_commit CASCADE'));

  it('the charge is refunded once, and the plan is not tried again', async () => {
    // On the library's own table, the trigger is no part of the plan, and nothing fires it before COMMIT.
    await workspace.dataSource.query(`
      CREATE FUNCTION refuse_commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'commit refused'; END $$;
      CREATE CONSTRAINT TRIGGER refuse_commit AFTER INSERT ON plannable.execution
        DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION refuse_commit()`);
    const plan = await workspace.preview(buySeats());
    const before = await workspace.world();

    expect(await execute(plan)).toMatchObject({ status: 500, body: { code: 'execution_failed' } });
    expect(await execute(plan)).toMatchObject({ status: 409, body: { code: 'plan_failed' } });

    const pending = `SELECT FROM plannable.outbox WHERE state = 'pending' UNION ALL SELECT FROM plannable.intent`;
    await until(async () => (await workspace.dataSource.query(pending)).length === 0);
    expect(stub.requests).toEqual([
      { path: '/charges', key: expect.stringContaining(plan.plan_id!) },
      { path: '/refunds', key: stub.requests[0]!.key },
    ]);
    expect(stub.charges).toMatchObject([{ cents: 3600, refunded: true }]);
    // PostgreSQL does not roll sequences back.
    expect((await workspace.world()).database.tables).toEqual(before.database.tables);
  });
});

it('a direct call charges only an admin of the team, for a valid order', async () => {
  const statuses = [];
  for (const call of [buySeats(0), buySeats(1, 2), { ...buySeats(), as: 'max' as const }, buySeats(2)]) {
    statuses.push((await workspace.call(call)).status);
  }

  expect(statuses).toEqual([400, 404, 403, 201]);
  expect(stub.charges).toMatchObject([{ teamId: 1, cents: 2400 }]);
});

describe('the payment stub', () => {
  const post = async (path, key, body = {}) => {
    const init = { method: 'POST', headers: { 'idempotency-key': key }, body: JSON.stringify(body) };
    const response = await fetch(stub.url + path, init);
    return { status: response.status, body: await response.json() };
  };

  it('makes one charge for one key', async () => {
    const first = await post('/charges', 'a', { teamId: 1, cents: 5 });

    expect(await post('/charges', 'a', { teamId: 1, cents: 5 })).toEqual(first);
    expect((await post('/charges', 'a', { teamId: 1, cents: 6 })).status).toBe(409);
    expect(stub.charges).toMatchObject([{ cents: 5 }]);
  });

  it('tolerates refunding an unknown charge, and refuses that charge if it comes late', async () => {
    expect(await post('/refunds', 'a')).toEqual({ status: 200, body: { refunded: false } });
    expect((await post('/charges', 'a', { teamId: 1, cents: 5 })).status).toBe(409);
    expect(stub.charges).toEqual([]);
  });
});
