import { Inject, Injectable } from '@nestjs/common';
import { Effect, PlanContext } from 'nestjs-plannable';
import { HTTP_RUNTIME } from '../../lib/http/http-runtime.js';
import { dump } from '../support/dump.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';

const calls = [];

@Injectable()
class Payments {
  constructor(@Inject(PlanContext) private readonly plan: PlanContext) {}

  @Effect({
    type: 'charge',
    describe: (cents: number) => ({ cents }),
    inline: { placeholder: (cents: number) => ({ id: 'ch_preview', cents }), compensate: 'refund' },
  })
  async charge(cents: number) {
    calls.push(['charge', cents, this.plan.idempotencyKey]);
    return { id: `ch_real_${calls.length}`, cents };
  }

  async refund(key: string, charge) {
    calls.push(['refund', key, charge?.id]);
  }

  @Effect({ type: 'receipt', describe: (url: string) => ({ url }) })
  async sendReceipt(_url: string): Promise<void> {}
}

let lab: Lab;
beforeAll(async () => {
  lab = await startScriptedApp({
    providers: [Payments],
    plannable: { show: ['sale'] },
    options: { delivery: { pollInterval: 20, lease: 600 } },
  });
});
afterAll(() => lab.close());
beforeEach(async () => {
  calls.length = 0;
  await lab.reset(
    'CREATE TABLE price (cents int); INSERT INTO price VALUES (500); CREATE TABLE sale (charge text, cents int)',
  );
});

const buying =
  (afterCharge: (dataSource, plan) => unknown = () => {}) =>
  async (dataSource, plan) => {
    const [{ cents }] = await dataSource.query('TABLE price');
    const charge = await lab.app.get(Payments).charge(cents);
    await dataSource.query('INSERT INTO sale VALUES ($1, $2)', [charge.id, charge.cents]);
    await lab.app.get(Payments).sendReceipt(`/receipts/${charge.id}.pdf`);
    await afterCharge(dataSource, plan);
  };
const intents = () => lab.dataSource.query('SELECT plan_id FROM plannable.intent');

it('a preview uses the placeholder, shows it as unknown, and lists the call as an assumption', async () => {
  const plan = await lab.preview(buying());
  expect(calls).toEqual([]);
  expect(plan.changes[0].rows[0].after).toEqual({ charge: { $unknown: 'charge#1.id' }, cents: 500 });
  expect(plan.effects).toMatchObject([
    { type: 'charge', kind: 'inline', irreversible: false, items: [{ cents: 500 }] },
    { type: 'receipt', items: [{ url: { $unknown: '/receipts/{charge#1.id}.pdf' } }] },
  ]);
  expect(plan.assumptions).toMatchObject([{ dependency: 'charge', required: true }]);
});

it('an execution makes the call once, and stores its real result', async () => {
  const { plan } = await lab.run(buying());
  await lab.execute(plan).expect(200);
  expect(calls).toEqual([['charge', 500, `${plan.plan_id}-inline-0`]]);
  expect(await lab.dataSource.query('TABLE sale')).toEqual([{ charge: 'ch_real_1', cents: 500 }]);
  expect(await intents()).toEqual([]);
});

it('a stale plan neither calls nor compensates', async () => {
  const plan = await lab.preview(buying());
  await lab.dataSource.query('UPDATE price SET cents = 900');
  expect((await lab.execute(plan)).body.code).toBe('plan_stale');
  expect([calls, await intents()]).toEqual([[], []]);
});

it('a call that differs from the plan is not made', async () => {
  const plan = await lab.preview((_dataSource, { mode }) =>
    lab.app.get(Payments).charge(mode === 'preview' ? 1 : 1000),
  );
  expect((await lab.execute(plan)).body.code).toBe('plan_diverged');
  expect(calls).toEqual([]);
});

it('a value other than the real result, where the placeholder stood, is refused', async () => {
  const plan = await lab.preview(
    buying(
      (dataSource, { mode }) => mode === 'execute' && dataSource.query(`UPDATE sale SET charge = 'other'`),
    ),
  );
  expect((await lab.execute(plan)).body.code).toBe('plan_diverged');
});

it('an execution that fails after the call compensates once, with the key and the result', async () => {
  const plan = await lab.preview(
    buying((_dataSource, { mode }) => mode === 'execute' && Promise.reject(new Error('down'))),
  );
  const before = await dump(lab.dataSource);
  await lab.execute(plan).expect(500);
  expect((await lab.execute(plan)).body.code).toBe('plan_failed');

  const key = `${plan.plan_id}-inline-0`;
  expect(calls).toEqual([
    ['charge', 500, key],
    ['refund', key, 'ch_real_1'],
  ]);
  expect(await dump(lab.dataSource)).toEqual(before);
});

it('a retry after a serialization failure reuses the call', async () => {
  await lab.dataSource.query(
    `
    CREATE SEQUENCE tries;
    CREATE FUNCTION flaky(real boolean) RETURNS void LANGUAGE plpgsql AS $$
      BEGIN IF real THEN IF nextval('tries') = 1 THEN RAISE serialization_failure; END IF; END IF; END $$`.replaceAll(
      /\breal\b/g,
      'live',
    ),
  );
  await lab.run(buying((dataSource, { mode }) => dataSource.query('SELECT flaky($1)', [mode === 'execute'])));
  expect(await lab.dataSource.query('SELECT last_value::int FROM tries')).toEqual([{ last_value: 2 }]);
  expect(calls.map(([name]) => name)).toEqual(['charge']);
});

it('an intent whose execution has vanished is compensated, without a result', async () => {
  const plan = await lab.preview(buying());
  const { services } = await lab.app.get(HTTP_RUNTIME).start();
  await services.database.intents.declare(
    plan.plan_id,
    [{ type: 'charge', target: 'Payments.refund', key: 'lost' }],
    {
      joining: true,
    },
  );

  await until(() => calls.length > 0);
  expect(calls).toEqual([['refund', 'lost', undefined]]);
  expect((await lab.http.get(plan.links.self)).body.status).toBe('failed');
});

it('a direct call is the plain method', async () => {
  await lab.direct(buying()).expect(201);
  expect(calls).toEqual([['charge', 500, undefined]]);
});
