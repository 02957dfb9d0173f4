import { startDocumentsApp, type DocumentsApp } from './documents-app.js';

// Each input is so long that code which took quadratic time on it would pass the time limit of a test.

let app: DocumentsApp;

beforeAll(async () => (app = await startDocumentsApp()));
afterAll(() => app.close());

const repeated = (unit: string, length: number) => unit.repeat(length / unit.length);
const keys = (count: number, prefix = 'k') =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`${prefix}${at}`, 'v']));

it.each(['a_', '0', ' ', 'eyJ', '://a:', '$pbkdf2'])(
  'shows a key, a value and a message of %j over and over',
  async (unit) => {
    app.use(async ({ db, plan, body }) => {
      await db.query('INSERT INTO doc (data, note) VALUES ($1, $2)', [{ [body.text]: 1 }, body.text]);
      plan.warn({ code: 'long', message: body.text });
    });
    const { execution } = await app.carryOut(JSON.stringify({ text: repeated(unit, 600_000) }));
    expect(execution.changes).toHaveLength(1);
  },
);

it.each([
  ['hexadecimal digits', 'note', repeated('a1', 9_000_000)],
  ['escapes in JSON', 'data', JSON.stringify(repeated('"', 4_500_000))],
  ['escapes in an hstore', 'note', `"a"=>"${repeated('\\"', 9_000_000)}"`],
])('previews millions of %s, which would overflow the stack of a pattern', async (_name, column, text) => {
  app.use(({ db }) => db.query(`INSERT INTO doc (${column}) VALUES ($1)`, [text]));
  expect((await app.preview()).body.status).toBe('ready');
});

it("plans an inline effect's long key that has many fields under it", async () => {
  app.use(({ outside, body }) => outside.inline(body).then(() => null));
  const { plan } = await app.carryOut(JSON.stringify({ [repeated('k', 300_000)]: keys(20_000) }));
  expect(plan.effects).toHaveLength(1);
});

it('plans a placeholder that is built from a long text', async () => {
  app.use(async ({ db, outside, body }) => {
    await db.query('INSERT INTO doc (note) VALUES ($1)', [`See ${await outside.upload(body.name)}.`]);
  });
  const { plan } = await app.carryOut(JSON.stringify({ name: repeated('x-', 400_000) }));
  expect(plan.changes[0].rows[0].after.note).toEqual({ $unknown: 'See {upload#1}.' });
});

it('gives a page of effects whose keys all differ a size in proportion to them', async () => {
  app.use(async ({ outside }) => {
    for (let item = 0; item < 500; item++) await outside.shown(keys(20, `k${item}_`));
  });
  const { body: plan } = await app.preview().expect(200);
  const { text } = await app.http.get(plan.effects[0].next).accept('text/html').expect(200);
  expect([text.includes('k499_19'), text.length < 2_000_000]).toEqual([true, true]);
});

it("refuses a tool's query whose long name would be repeated for each of many values", async () => {
  const query = { [repeated('k', 200_000)]: Array(50_000).fill(1) };
  expect((await app.agent.call('plan_route', { query })).data).toMatchObject({ code: 'invalid_arguments' });
});

it("takes a tool's cursor that has many digits ahead of it", async () => {
  app.use(({ db }) => db.query('INSERT INTO doc (note) SELECT n FROM generate_series(1, 30) n'));
  const { body: plan } = await app.preview().expect(200);
  const cursor = `${repeated('0', 600_000)}cursor=planned.0.0`;
  const { data } = await app.agent.call('page_plan', {
    plan_id: plan.plan_id,
    list: 'changes',
    cursor,
    limit: 1,
  });
  expect(data.rows).toHaveLength(1);
});
