import { Planner } from 'nestjs-plannable';
import { validateModuleOptions } from '../../lib/nest/validation.js';
import { SECRET } from '../support/app.js';
import { blockers } from '../support/scripted-app.js';
import { startDocumentsApp, type DocumentsApp, type Work } from './documents-app.js';

const LIMIT = 200;
const ada = { caller: 'ada' };
const objects = (levels: number) => `${'{"a":'.repeat(levels)}1${'}'.repeat(levels)}`;
const arrays = (levels: number) => `${'['.repeat(levels)}1${']'.repeat(levels)}`;
const nested = (levels: number) => JSON.parse(objects(levels));

let app: DocumentsApp, planner: Planner;

beforeAll(async () => {
  app = await startDocumentsApp();
  planner = app.app.get(Planner);
});
beforeEach(() => app.dataSource.query('TRUNCATE doc, named'));
afterAll(() => app.close());

describe.each([
  ['objects', objects],
  ['arrays', arrays],
])('a body of nested %s', (_name, json) => {
  it('goes everywhere, and is shown whole, at the limit', async () => {
    app.use(async ({ db, outside, plan, body }) => {
      for (const table of ['doc', 'named'])
        await db.query(`INSERT INTO ${table} (data) VALUES ($1)`, [JSON.stringify(body)]);
      await Promise.all([outside.shown({ body }), outside.unshown(body), outside.inline(body)]);
      plan.derive('derived', body);
      return plan.stable('body', () => body);
    });
    const { plan, execution } = await app.carryOut(json(LIMIT));
    const values = [...plan.changes.map(({ rows }) => rows[0].after.data), execution.result.body];
    expect(values.map((value) => JSON.stringify(value))).toEqual(Array(3).fill(json(LIMIT)));
  });

  it.each([LIMIT + 1, 2000, 3500, 200_000])('is refused at %i levels, before the handler', async (levels) => {
    let ran = false;
    app.use(() => (ran = true));
    const { status, body } = await app.preview(json(levels));
    expect([status, body.code, ran]).toEqual([400, 'body_too_deep', false]);
    await expect(planner.preview('method', [JSON.parse(json(levels))], ada)).rejects.toMatchObject({
      code: 'body_too_deep',
    });
  });
});

it.each([LIMIT + 1, 20_000])("refuses a tool's arguments of %i levels", async (levels) => {
  for (const part of ['body', 'query']) {
    const params = `{"name":"plan_route","arguments":{"${part}":${objects(levels)}}}`;
    const { text } = await app.http
      .post('/mcp')
      .accept('application/json, text/event-stream')
      .type('json')
      .send(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`);
    expect(text).toContain('body_too_deep');
  }
});

describe.each([300, 2000, 3500, 5000])('a value of %i levels', (levels) => {
  const json = objects(levels);

  it('is hidden, or shown as text, when it comes from the database', async () => {
    for (const table of ['doc', 'named'])
      await app.dataSource.query(`INSERT INTO ${table} (data) VALUES ($1)`, [json]);
    app.use(async ({ db }) => {
      await db.query('SELECT * FROM doc, named');
      await db.query('INSERT INTO doc (data) SELECT data FROM doc');
      await db.query('DELETE FROM named');
    });
    const { plan } = await app.carryOut();
    const { rows, next } = plan.changes.find(({ table }) => table === 'named');
    const [row] = next ? (await app.http.get(next)).body.rows : rows;
    expect(row.before.data).toEqual({ $json: json });
  });

  it("is given as text when it is a route's reply", async () => {
    app.app.getHttpAdapter().getInstance().response.json = function () {
      return this.type('json').send(json);
    };
    app.use(() => ({}));
    try {
      const { body: plan } = await app.preview().expect(200);
      const { body } = await app.http.post(plan.links.execute).expect(200);
      expect(body.result.body).toEqual({ $json: json });
    } finally {
      delete app.app.getHttpAdapter().getInstance().response.json;
    }
  });

  it("is given as text when it is a method's result", async () => {
    app.use(() => nested(levels));
    const plan = await planner.preview('method', [], ada);
    expect((await planner.execute(plan.plan_id!, ada)).result.body).toEqual({ $json: json });
  });

  it.each<[string, Work]>([
    ["an effect's description", ({ outside }) => outside.shown(nested(levels))],
    ['a derived effect', ({ plan }) => plan.derive('derived', nested(levels))],
    ['a stable value', ({ plan }) => void plan.stable('deep', () => nested(levels))],
    [
      'a promised stable value',
      ({ plan }) => plan.stable('deep', async () => nested(levels)).then(() => null),
    ],
  ])('blocks the plan when it is %s', async (_name, work) => {
    app.use(work);
    const plans = [(await app.preview().expect(200)).body, await planner.preview('method', [], ada)];
    for (const plan of plans)
      expect(blockers(plan).join()).toMatch(/^(limit_exceeded|effect_not_serializable)$/);
  });
});

describe.each(['unshown', 'inline'])('the arguments of an %s effect', (effect) => {
  const use = (levels: number) => app.use(({ outside }) => outside[effect](nested(levels)).then(() => null));

  it('may be somewhat deeper than a body', async () => {
    use(700);
    expect((await app.carryOut()).execution.effects).toMatchObject([{ type: effect }]);
  });

  it.each([1000, 1500, 2500, 7000])('block the plan at %i levels', async (levels) => {
    use(levels);
    const { body: plan } = await app.preview().expect(200);
    expect(blockers(plan).join()).toMatch(/^(limit_exceeded|effect_not_serializable)$/);
  });
});

it('takes a lower limit, and none that is too high to keep', async () => {
  const strict = await startDocumentsApp({ limits: { depth: 3 } });
  const statuses = [(await strict.preview(objects(3))).status, (await strict.preview(objects(4))).status];
  await strict.close();
  expect(statuses).toEqual([200, 400]);
  const options = { secret: SECRET, caller: () => 'ada', limits: { depth: 257 } };
  expect(() => validateModuleOptions(options)).toThrow('limits.depth');
});
