import { Effect } from 'nestjs-plannable';
import pg from 'pg';
import { describeOnServer } from '../support/letters-app.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';

let [runs, pushes] = [0, 0];

class Sockets {
  @Effect({ durable: false }) push(): void {
    pushes++;
  }
}

describeOnServer("pg's query_timeout", () => {
  let lab: Lab;
  let admin: pg.Client;

  beforeAll(async () => {
    lab = await startScriptedApp({
      providers: [Sockets],
      plannable: { show: ['sale'] },
      orm: { extra: { query_timeout: 1500 } },
    });
    admin = new pg.Client(lab.database.options.url);
    await admin.connect();
    await admin.query('CREATE TABLE sale (n int)');
  });
  afterAll(async () => {
    await admin.end();
    await lab.close();
  });
  beforeEach(() => admin.query('TRUNCATE sale'));
  afterEach(() =>
    admin.query('ROLLBACK; SELECT pg_advisory_unlock_all(); DROP FUNCTION IF EXISTS stall CASCADE'),
  );

  const count = async (from: string) =>
    Number((await admin.query(`SELECT count(*) FROM ${from}`)).rows[0].count);
  const waiting = () =>
    count(`pg_locks JOIN pg_stat_activity USING (pid) WHERE NOT granted AND datname = current_database()`);

  async function planOf(handler) {
    lab.use(async (db, plan) => {
      runs++;
      await handler(db, plan);
    });
    const { body } = await lab.http.post('/run/plan').expect(200);
    [runs, pushes] = [0, 0];
    return body;
  }

  const sell = async (db) => {
    await db.query('INSERT INTO sale VALUES (1)');
    lab.app.get(Sockets).push();
  };

  /** Makes an execution's COMMIT wait until the test lets it go on. */
  async function stallCommits(andThen = '') {
    await admin.query(`
      SELECT pg_advisory_lock(1);
      CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_advisory_xact_lock(1); ${andThen} RETURN NULL; END $$;
      CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON plannable.execution
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION stall()`);
    return () => admin.query('SELECT pg_advisory_unlock(1)');
  }

  it.each([
    ['lets it through', (query) => query],
    ['catches it', (query) => query.catch(() => {})],
  ])('ends an execution after one try, and stops the statement, if the handler %s', async (_name, handle) => {
    const plan = await planOf((db) => handle(sell(db)));
    await admin.query('BEGIN; LOCK sale IN SHARE MODE');
    const { body } = await lab.execute(plan).expect(503);
    expect([body.detail, runs]).toEqual(['The execution ran out of time. Nothing was committed.', 1]);
    expect([await waiting(), await count('sale'), pushes]).toEqual([0, 0, 0]);
    expect((await lab.http.get(plan.links.manifest)).body.history).toHaveLength(1);
    await Promise.all(Array.from({ length: 10 }, () => lab.dataSource.query('SELECT 1')));
    await admin.query('ROLLBACK');
    await lab.execute(plan).expect(200);
  });

  it('answers a preview with busy, and stops the statement', async () => {
    lab.use((db) => db.query('SELECT pg_sleep(600)::text'));
    expect((await lab.http.post('/run/plan')).body.code).toBe('busy');
    const sleeping = `pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'`;
    await until(async () => (await count(sleeping)) === 0);
  });

  it('says that the outcome is unknown for as long as a COMMIT is under way', async () => {
    const plan = await planOf(sell);
    const goOn = await stallCommits();
    for (let request = 0; request < 2; request++)
      expect((await lab.execute(plan).expect(503)).body.detail).toContain('the outcome is unknown');
    await goOn();
    expect((await lab.execute(plan).expect(200)).body.replayed).toBe(true);
    expect([runs, await count('sale')]).toEqual([1, 1]);
  });

  it.each([
    ['goes through', '', 200, 1],
    ['fails', `RAISE 'refused';`, 503, 0],
  ])('learns the fate of a late COMMIT that %s', async (_name, andThen, status, done) => {
    const plan = await planOf(sell);
    const goOn = await stallCommits(andThen);
    const answer = lab.execute(plan).then();
    await until(async () => (await waiting()) === 2);
    await goOn();
    expect([(await answer).status, runs, await count('sale'), pushes]).toEqual([status, 1, done, done]);
  });
});
