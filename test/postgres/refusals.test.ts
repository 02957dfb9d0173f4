import { hasServer } from '../support/database.js';
import { dump } from '../support/dump.js';
import { blockers, outline, startScriptedApp, type Lab } from '../support/scripted-app.js';

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp({ plannable: { show: ['t'] } })));
afterAll(() => lab.close());

const SCHEMA = `
  CREATE TABLE t (id serial PRIMARY KEY, place int UNIQUE, list int[]);
  INSERT INTO t (place) VALUES (1), (2);
  CREATE VIEW v AS SELECT * FROM t;
  CREATE VIEW locking AS SELECT pg_advisory_lock(1)::text;
  CREATE FUNCTION shouts(anyelement DEFAULT 1) RETURNS void LANGUAGE sql AS $$ SELECT pg_notify('channel', $1::text) $$;
  CREATE TABLE skipping AS SELECT 1 AS n;
  CREATE TRIGGER skip BEFORE UPDATE ON skipping FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
  CREATE TABLE ruled (id int);
  CREATE RULE quiet AS ON DELETE TO ruled DO INSTEAD NOTHING;
  CREATE TABLE base (id int); CREATE TABLE heir () INHERITS (base);
  CREATE TABLE noisy (id int, lock text DEFAULT pg_advisory_lock(1)::text);
  CREATE PROCEDURE nothing() LANGUAGE sql AS 'SELECT 1';
  CREATE FUNCTION writes(anyelement DEFAULT 1) RETURNS int LANGUAGE sql AS 'DELETE FROM t RETURNING 1';
  CREATE FUNCTION hides() RETURNS int LANGUAGE sql STABLE AS 'SELECT writes()';
  CREATE FUNCTION unlocks() RETURNS void LANGUAGE plpgsql AS $$ BEGIN RESET transaction_read_only; PERFORM nextval('t_id_seq'); END $$;
  CREATE FUNCTION locks() RETURNS void LANGUAGE sql AS 'SELECT pg_advisory_lock(1)';
  CREATE FUNCTION wraps() RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM locks(); END $$`;

const swallowing = (text: string) => (dataSource) => dataSource.query(text).catch(() => 'caught');

describe('a preview refuses by name, even when the handler catches the error,', () => {
  beforeAll(() => lab.reset(SCHEMA));

  it.each([
    ['CREATE TABLE other (id int)', /CREATE/],
    ['TRUNCATE t', /TRUNCATE/],
    ['MERGE INTO base USING t ON true WHEN MATCHED THEN DELETE', /inherit/],
    ['COPY t TO STDOUT', /COPY/],
    ['LISTEN channel', /LISTEN/],
    ['CALL nothing()', /CALL/],
    ['DO $$ BEGIN DELETE FROM t; END $$', /DO/],
    ['EXPLAIN ANALYZE DELETE FROM t', /EXPLAIN/],
    ['COMMIT', /transaction in raw SQL/],
    ['SELECT 1; COMMIT; DELETE FROM t', /several statements/],
    ['WITH gone AS (DELETE FROM t) UPDATE t SET list = NULL', /two parts change one row/],
    ['SELECT * INTO other FROM t', /SELECT INTO/],
    ['RESET transaction_read_only', /transaction_read_only/],
    ['SET LOCAL transaction_read_only TO DEFAULT', /transaction_read_only/],
    ['SET TRANSACTION READ WRITE', /SET TRANSACTION/],
    ['SET default_transaction_read_only = off', /default_transaction_read_only/],
    [`SELECT set_config('transaction_read_only', NULL, true)`, /transaction_read_only/],
    [`SELECT set_config('transaction_' || 'read_only', NULL, true)`, /computed/],
    [`UPDATE t SET place = length(set_config('transaction_read_only', NULL, true))`, /set_config/],
    ['SELECT lo_create(0)', /lo_create/],
    ['SELECT shouts()', /shouts/],
    ['SELECT * FROM locking', /pg_advisory_lock/],
    ['SELECT pg_advisory_lock(1)', /pg_advisory_lock/],
    ['INSERT INTO noisy (id) VALUES (1)', /pg_advisory_lock/],
    ['SELECT lastval()', /lastval/],
    [`SELECT setval('t_id_seq', 9)`, /setval/],
    ['SELECT txid_current()', /txid_current/],
    [`SELECT query_to_xml('SELECT 1', true, true, '')`, /query_to_xml/],
    ['SELECT writes()', /function that writes/],
    ['SELECT hides()', /function that writes/],
    ['SELECT unlocks()', /unlocks/],
    ['SELECT wraps()', /wraps/],
    ['DELETE FROM ruled', /rule/],
    ['DELETE FROM base', /inherit/],
    ['UPDATE t SET list[1] = 1', /part of a column/],
    ['UPDATE t SET place = place + 1', /row order/],
    [
      'MERGE INTO t USING (VALUES (1), (1)) s(id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET place = 2',
      /twice and has another fault/,
    ],
    [
      `MERGE INTO t USING (VALUES (2), (1)) s(id) ON t.id = s.id
       WHEN MATCHED AND t.id = 1 THEN UPDATE SET place = 2 WHEN MATCHED THEN UPDATE SET place = 3`,
      /several branches update/,
    ],
    [
      'MERGE INTO skipping USING (VALUES (1), (2)) s(n) ON true WHEN MATCHED THEN UPDATE SET n = s.n',
      /twice under a trigger/,
    ],
    ['UPDATE t SET list = ARRAY[n] FROM generate_series(1, 2) n', /several different rows/],
  ])('%s', async (text, reason) => {
    const plan = await lab.preview(swallowing(text));
    expect(plan).toMatchObject({ status: 'blocked', plan_id: null });
    expect(plan.validation[0]).toMatchObject({
      code: 'unsupported_statement',
      message: expect.stringMatching(reason),
      repair: expect.any(String),
    });
  });

  it('a write to a temporary table', async () => {
    const single = await startScriptedApp({ orm: { poolSize: 1 } });
    try {
      await single.dataSource.query('CREATE TEMP TABLE scratch (id int)');
      expect(blockers(await single.preview(swallowing('INSERT INTO scratch VALUES (1)')))).toEqual([
        'unsupported_statement',
      ]);
      expect(await single.dataSource.query('TABLE scratch')).toEqual([]);
    } finally {
      await single.close();
    }
  });

  (hasServer ? describe : describe.skip)('with dblink (needs a server)', () => {
    it('dblink, directly or inside a function', async () => {
      await lab.dataSource.query(
        `CREATE EXTENSION dblink; CREATE FUNCTION remote() RETURNS text LANGUAGE sql AS $$ SELECT dblink_exec('SELECT 1') $$`,
      );
      for (const text of [`SELECT dblink_exec('SELECT 1')`, 'SELECT remote()']) {
        expect(blockers(await lab.preview(swallowing(text)))).toEqual(['unsupported_statement']);
      }
    });
  });

  describe('a plan lists as an assumption', () => {
    const dependencies = (plan) => plan.assumptions.map(({ dependency }) => dependency);
    beforeEach(() =>
      lab.reset(`
      CREATE TABLE t (id int PRIMARY KEY, n bigint); INSERT INTO t VALUES (1, 0);
      CREATE FUNCTION total(anyelement DEFAULT 1) RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM t';
      CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT $1 * 2';
      CREATE FUNCTION any_number() RETURNS int LANGUAGE sql AS 'SELECT (random() * 1e6)::int'`),
    );

    it('nothing for an immutable function, or a stable one before any write', async () => {
      const { plan } = await lab.run((dataSource) =>
        dataSource.query('UPDATE t SET n = twice(id) + total()'),
      );
      expect(plan.assumptions).toEqual([]);
      expect(plan.changes[0].rows[0].after).toEqual({ n: '3' });
    });

    it('a volatile function, whose result is unknown', async () => {
      const { plan } = await lab.run((dataSource) => dataSource.query('UPDATE t SET n = any_number()'));
      expect(dependencies(plan)).toEqual(['function:any_number']);
      expect(plan.changes[0].rows[0].after).toEqual({ n: { $unknown: 't.n' } });
    });

    it('a function that may read changed rows, and execute refuses if it did', async () => {
      const plan = await lab.preview(async (dataSource) => {
        await dataSource.query('INSERT INTO t VALUES (2, 0)');
        await dataSource.query('UPDATE t SET n = total() WHERE id = 1');
      });
      const before = await dump(lab.dataSource);
      expect(dependencies(plan)).toEqual(['function:total']);
      expect((await lab.execute(plan)).body.code).toBe('plan_diverged');
      expect(await dump(lab.dataSource)).toEqual(before);
    });

    it('row-level security', async () => {
      await lab.dataSource.query(`
      INSERT INTO t VALUES (2, 0); GRANT USAGE ON SCHEMA public TO pg_monitor; GRANT ALL ON t TO pg_monitor;
      ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON t USING (id = current_setting('app.id')::int)`);
      const { plan } = await lab.run((dataSource) =>
        dataSource.transaction(async (manager) => {
          await manager.query('SET LOCAL ROLE pg_monitor');
          await manager.query(`SELECT set_config('app.id', $1, true)`, ['2']);
          await manager.query('SELECT * FROM t');
          await manager.query('UPDATE t SET n = 1');
        }),
      );
      expect(dependencies(plan)).toEqual(['row-security:t']);
      expect(plan.changes[0].rows.map(({ key }) => key)).toEqual([{ id: 2 }]);
    });
  });

  describe('after a migration that runs while the app is up, a preview sees', () => {
    const remove = (dataSource) => dataSource.query('DELETE FROM t WHERE id = 1');
    const insert = (dataSource) => dataSource.query('INSERT INTO t (id) VALUES (2)');
    const after = (plan) => plan.changes[0].rows[0].after;

    it.each([
      [
        'a new child table',
        remove,
        'CREATE TABLE d (t int REFERENCES t ON DELETE CASCADE); INSERT INTO d VALUES (1)',
        (plan) => outline(plan).join(),
        /delete d x1/,
      ],
      [
        'a renamed child table',
        remove,
        'ALTER TABLE c RENAME TO e; ALTER TABLE e RENAME t TO owner',
        (plan) => outline(plan).join(),
        /delete e x1/,
      ],
      [
        'a dropped cascade',
        remove,
        'ALTER TABLE c DROP CONSTRAINT c_t_fkey, ADD FOREIGN KEY (t) REFERENCES t',
        (plan) => blockers(plan).join(),
        /foreign_key/,
      ],
      [
        'a new column',
        insert,
        `ALTER TABLE t ADD extra text DEFAULT 'new'`,
        (plan) => after(plan).extra,
        /new/,
      ],
      [
        'a new default',
        insert,
        `ALTER TABLE t ALTER name SET DEFAULT 'changed'`,
        (plan) => after(plan).name,
        /changed/,
      ],
      [
        'a new unique index',
        insert,
        'CREATE UNIQUE INDEX ON t (name)',
        (plan) => blockers(plan).join(),
        /unique/,
      ],
      ['a new check', insert, 'ALTER TABLE t ADD CHECK (id < 2)', (plan) => blockers(plan).join(), /check/],
      [
        'a new trigger',
        insert,
        `CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.name := TG_NAME; RETURN NEW; END'; CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()`,
        (plan) => after(plan).name,
        /^g$/,
      ],
    ])('%s', async (_name, handler, migration, pick, expected) => {
      await lab.reset(`
      CREATE TABLE t (id int PRIMARY KEY, name text DEFAULT 'same'); CREATE TABLE c (t int REFERENCES t ON DELETE CASCADE);
      INSERT INTO t VALUES (1); INSERT INTO c VALUES (1)`);
      const old = await lab.preview(handler);
      expect(old.executable).toBe(true);
      await lab.dataSource.query(migration);
      expect(pick(await lab.preview(handler))).toMatch(expected);

      const before = await dump(lab.dataSource);
      await lab.execute(old).expect(409);
      expect(await dump(lab.dataSource)).toEqual(before);
    });
  });
});
