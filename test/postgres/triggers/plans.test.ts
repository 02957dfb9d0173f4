import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { renderPlan } from 'nestjs-plannable';
import { hasServer } from '../../support/database.js';
import { dump } from '../../support/dump.js';
import { blockers, outline, startScriptedApp, type Lab } from '../../support/scripted-app.js';
import { until } from '../../support/until.js';
import { trigger } from './definitions.js';

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp({ plannable: { show: ['account', 'log'] } })));
afterAll(() => lab.close());

const ROW = 'FOR EACH ROW';
const SCHEMA = `
  CREATE TABLE account (id serial PRIMARY KEY, name text, tier text, updated_at timestamptz DEFAULT '2020-01-01');
  CREATE TABLE rule (name text PRIMARY KEY, value text);
  INSERT INTO account (name) VALUES ('ann'), ('bob'); INSERT INTO rule VALUES ('tier', 'gold'), ('secret', 'hunter2');`;
const LOG = 'CREATE TABLE log (id serial PRIMARY KEY, account int, line text);';

const running =
  (...texts: string[]) =>
  async (dataSource) => {
    for (const text of texts) await dataSource.query(text);
  };
const rename = running(`UPDATE account SET name = 'cy' WHERE id = 1`);
const rowsOf = (plan, group = 0) => plan.changes[group].rows.map(({ after }) => after);

describe("a trigger's rows", () => {
  const AUDIT = trigger(
    'audit',
    `AFTER INSERT OR UPDATE ON account ${ROW}`,
    'INSERT INTO log (account, line) VALUES (NEW.id, NEW.name)',
  );

  it('are listed with their cause, in JSON and in text', async () => {
    await lab.reset(SCHEMA + LOG + AUDIT);
    const { plan, execution } = await lab.run(rename);
    const cause = { type: 'trigger', name: 'audit', from: 'account' };
    expect(plan.changes[1]).toMatchObject({
      table: 'log',
      action: 'insert',
      cause,
      rows: [{ after: { account: 1, line: 'cy' } }],
    });
    expect(execution.changes[1]).toMatchObject({ cause, rows: [{ key: { id: 1 } }] });
    expect(renderPlan(plan)).toContain('by the trigger audit on account');
  });

  it.each([
    ['a serial key', LOG],
    [
      'a random key',
      'CREATE TABLE log (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), account int, line text);',
    ],
    ['no key', 'CREATE TABLE log (account int, line text);'],
    ["the new row's key", 'CREATE TABLE log (account int PRIMARY KEY, line text);'],
    [
      'no key, and free space far from its end',
      `CREATE TABLE log (account int, line text);
       INSERT INTO log SELECT -n, repeat('x', 500) FROM generate_series(1, 1000) n; DELETE FROM log WHERE account > -100;`,
    ],
  ])('are taken from the server at execute, in a table with %s', async (_name, table) => {
    await lab.reset(SCHEMA + table + AUDIT);
    await lab.dataSource.query('VACUUM log');
    const { plan, execution } = await lab.run(
      running(`INSERT INTO account (name) VALUES ('cy'), ('di')`, `INSERT INTO account (name) VALUES ('ed')`),
    );
    expect(rowsOf(plan, 1).map(({ account }) => account)).toEqual(
      [1, 2, 3].map((n) => ({ $unknown: `account#${n}` })),
    );
    expect(rowsOf(execution, 1)).toMatchObject([
      { account: 3, line: 'cy' },
      { account: 4, line: 'di' },
      { account: 5, line: 'ed' },
    ]);
  });

  it("make execute refuse if the trigger's function has been replaced", async () => {
    await lab.reset(SCHEMA + LOG + AUDIT);
    const plan = await lab.preview(rename);
    await lab.dataSource.query(`CREATE OR REPLACE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN INSERT INTO log (account, line) VALUES (NEW.id, 'other'); RETURN NULL; END $$`);
    const before = await dump(lab.dataSource);
    expect((await lab.execute(plan)).body).toMatchObject({ status: 409, code: 'plan_diverged' });
    expect((await dump(lab.dataSource)).tables).toEqual(before.tables);
    expect(rowsOf(await lab.preview(rename), 1)).toMatchObject([{ line: 'other' }]);
  });
});

it('marks what a trigger takes from the clock or from chance as unknown, wherever it goes', async () => {
  await lab.reset(
    SCHEMA +
      LOG +
      trigger(
        'stamp',
        `BEFORE UPDATE ON account ${ROW}`,
        `NEW.updated_at := now(); dice := random(); NEW.tier := upper(NEW.name)`,
        'dice text;',
      ) +
      trigger(
        'audit',
        `AFTER UPDATE ON account ${ROW}`,
        `INSERT INTO log (account, line) VALUES (NEW.id, extract(microseconds FROM NEW.updated_at)), (txid_current() % 1000, NEW.tier)`,
      ),
  );
  const { plan } = await lab.run(rename);
  expect(rowsOf(plan)).toEqual([{ name: 'cy', tier: 'CY', updated_at: { $unknown: 'account.updated_at' } }]);
  expect(rowsOf(plan, 1)).toMatchObject([
    { account: 1, line: { $unknown: 'log.line' } },
    { account: { $unknown: 'log.account' }, line: 'CY' },
  ]);
});

(hasServer ? describe : describe.skip)('with a server', () => {
  it('follows moddatetime', async () => {
    await lab.reset(`${SCHEMA} CREATE EXTENSION moddatetime;
    CREATE TRIGGER stamp BEFORE UPDATE ON account ${ROW} EXECUTE FUNCTION moddatetime(updated_at)`);
    const { plan } = await lab.run(rename);
    expect([rowsOf(plan), plan.assumptions]).toEqual([
      [{ name: 'cy', updated_at: { $unknown: 'account.updated_at' } }],
      [],
    ]);
  });
});

it.each([
  ['one row', `UPDATE account SET name = 'cy' WHERE id = 1`],
  ['many rows', `UPDATE account SET name = 'cy'`],
])(
  'makes a plan for %s stale when what a trigger read has changed, even to no effect',
  async (_name, text) => {
    const body = `IF EXISTS (SELECT FROM rule WHERE name = 'tier') THEN SELECT value INTO tier FROM rule WHERE name = 'tier' OR name = NEW.id::text; END IF`;
    await lab.reset(SCHEMA + trigger('check', `BEFORE UPDATE ON account ${ROW}`, body, 'tier text;'));
    const plan = await lab.preview(running(text));
    expect((await lab.http.get(plan.links.manifest)).text).toContain('rule');
    await lab.dataSource.query(`UPDATE rule SET value = 'tin' WHERE name = 'tier'`);
    expect((await lab.execute(plan)).body).toMatchObject({ status: 409, code: 'plan_stale' });
  },
);

it('blocks a plan that a trigger refuses, with its message and none of its values', async () => {
  const body = `RAISE EXCEPTION 'An account needs the password %', (SELECT value FROM rule WHERE name = 'secret')`;
  await lab.reset(SCHEMA + trigger('guard', `BEFORE UPDATE ON account ${ROW}`, body));
  const plan = await lab.preview(rename);
  expect(plan.validation).toMatchObject([
    { code: 'raised_exception', message: expect.stringContaining('needs the password %') },
  ]);
  expect(JSON.stringify(plan)).not.toContain('hunter2');
});

it('makes a plan stale that a trigger has begun to refuse', async () => {
  await lab.reset(SCHEMA);
  const plan = await lab.preview(rename);
  await lab.dataSource.query(
    trigger('guard', `BEFORE UPDATE ON account ${ROW}`, `RAISE 'no' USING ERRCODE = 'AB123'`),
  );
  expect((await lab.execute(plan)).body).toMatchObject({ status: 409, code: 'plan_stale' });
});

describe('a notification', () => {
  const NOTIFIES = trigger(
    'ping',
    `AFTER UPDATE ON account ${ROW}`,
    `NOTIFY accounts; PERFORM pg_notify('account', NEW.id::text), pg_notify((SELECT value FROM rule WHERE name = 'secret'), '')`,
  );
  const renameAll = running(`UPDATE account SET name = 'cy'`);

  it('is an effect, named by its channel unless a row gives that', async () => {
    await lab.reset(SCHEMA + NOTIFIES);
    const { plan } = await lab.run(renameAll);
    const channels = ['accounts', 'account', null, 'account'].map((channel) => ({ channel }));
    expect(plan.effects).toMatchObject([
      { type: 'pg_notify', kind: 'deferred', irreversible: true, count: 4 },
    ]);
    expect(plan.effects[0].items).toEqual(expect.arrayContaining(channels));
  });

  it('is not listed if it is rolled back', async () => {
    await lab.reset(SCHEMA + NOTIFIES);
    const undone = (manager) => renameAll(manager).then(() => Promise.reject(new Error('undo')));
    const { plan } = await lab.run((dataSource) =>
      dataSource.transaction(undone).catch(() => running('NOTIFY kept')(dataSource)),
    );
    expect(plan.effects).toMatchObject([{ count: 1, items: [{ channel: 'kept' }] }]);
  });

  (hasServer ? describe : describe.skip)('with a server', () => {
    it('is sent by the execution, and not by the preview', async () => {
      await lab.reset(SCHEMA + NOTIFIES);
      const [listener, heard] = [new pg.Client(lab.dataSource.options.url), []];
      await listener.connect();
      try {
        await listener.on('notification', ({ payload }) => heard.push(payload)).query('LISTEN account');
        const plan = await lab.preview(renameAll);
        await lab.dataSource.query(`NOTIFY account, 'previewed'`);
        await lab.execute(plan).expect(200);
        await until(() => heard.length === 3);
        expect(heard).toEqual(['previewed', '1', '2']);
      } finally {
        await listener.end();
      }
    });
  });
});

it.each([
  ['calls itself for ever', `UPDATE account SET name = name WHERE id = NEW.id`, /nested 100 calls deep/],
  ['loops for ever', 'LOOP END LOOP', /line 2 of odd\(\)\. A loop of 100,000 turns/],
  ['changes the schema', `EXECUTE 'CREATE TABLE other ()'`, /line 2 of odd\(\)\. A CREATE statement/],
  [
    'takes a lock for the session',
    'PERFORM pg_advisory_lock(1)',
    /line 2 of odd\(\)\. A call to pg_advisory_lock/,
  ],
  [
    'switches READ ONLY off',
    `PERFORM set_config('transaction_read_only', 'off', true)`,
    /line 2 of odd\(\)\. Setting transaction_read_only/,
  ],
])('says where it cannot follow a trigger that %s', async (_name, body, message) => {
  await lab.reset(SCHEMA + trigger('odd', `AFTER UPDATE ON account ${ROW}`, body));
  expect((await lab.preview(rename)).validation).toMatchObject([
    { code: 'undeclared_trigger', message: expect.stringMatching(message) },
  ]);
});

it('follows a trigger whose branch that cannot be followed is not taken', async () => {
  const body = `IF TG_OP = 'DELETE' THEN OPEN c FOR SELECT 1; END IF; INSERT INTO log (line) VALUES (TG_OP)`;
  await lab.reset(
    SCHEMA + LOG + trigger('mostly', `AFTER UPDATE OR DELETE ON account ${ROW}`, body, 'c refcursor;'),
  );
  expect(outline((await lab.run(rename)).plan)).toEqual([
    'update account x1',
    'insert log x1 (mostly from account)',
  ]);
});

(hasServer ? describe : describe.skip)('with a server', () => {
  it("needs a declaration only for a SECURITY DEFINER trigger that writes what the app's role may not", async () => {
    const role = `app_${randomBytes(6).toString('hex')}`;
    await lab.reset(`${SCHEMA + LOG + trigger('audit', `AFTER UPDATE ON account ${ROW}`, 'INSERT INTO log (line) VALUES (NEW.name)')}
    ALTER FUNCTION audit SECURITY DEFINER; CREATE ROLE ${role}; GRANT USAGE ON SCHEMA public, plannable TO ${role};
    GRANT ALL ON account TO ${role}`);
    const asRole = running(`SET LOCAL ROLE ${role}`, `UPDATE account SET name = name || '!' WHERE id = 1`);
    const inTransaction = (dataSource) => dataSource.transaction(asRole);
    try {
      expect(blockers(await lab.preview(inTransaction))).toEqual(['undeclared_trigger']);
      await lab.dataSource.query(`GRANT ALL ON log TO ${role}`);
      expect(outline((await lab.run(inTransaction)).plan)).toEqual([
        'update account x1',
        'insert log x1 (audit from account)',
      ]);
    } finally {
      await lab.dataSource.query(`DROP OWNED BY ${role}; DROP ROLE ${role}`);
    }
  });
});
