import { migrationSql } from 'nestjs-plannable';
import { readFileSync } from 'node:fs';
import { startCluster, startPgBouncer, type Cluster } from '../support/cluster.js';
import { until } from '../support/until.js';
import { at, describeOnServer, gate, useLettersApps, type Office } from '../support/letters-app.js';

describeOnServer('on a cluster of its own', () => {
  let cluster: Cluster;
  let bouncer;
  const start = useLettersApps();

  beforeAll(async () => {
    cluster = await startCluster();
    bouncer = await startPgBouncer(cluster, 2);
  });
  afterAll(async () => {
    await bouncer?.close();
    await cluster?.close();
  });
  beforeEach(() => cluster.query('DROP SCHEMA IF EXISTS plannable CASCADE; DROP TABLE IF EXISTS letter'));

  async function expectNothingHeld({ dataSource }: Office) {
    const pool = dataSource.driver['master'];
    await until(() => pool.idleCount === pool.totalCount && pool.waitingCount === 0);
    expect(await cluster.query(`SELECT query FROM pg_stat_activity WHERE state LIKE 'idle in%'`)).toEqual([]);
    expect(await cluster.query(`SELECT objid FROM pg_locks WHERE locktype = 'advisory'`)).toEqual([]);
  }

  it.each([
    ['behind PgBouncer in transaction mode', () => bouncer.url, 8],
    ['with a pool of one', () => cluster.url, 1],
    ['with more requests than connections', () => cluster.url, 3],
  ])('does each of many plans once %s', async (_name, url, poolSize) => {
    const office = await start({
      database: at(url()),
      orm: { poolSize },
      options: { delivery: { pollInterval: 60_000 } },
    });
    const batches = Array.from({ length: 18 }, (_, n) => `b${n}`);
    await Promise.all(
      batches.map(async (batch, n) => {
        const decision = n % 3 === 2 && (await office.http.post('/decisions').send({}).expect(200)).body;
        const headers = decision ? { 'Decision-Id': decision.decision_id } : {};
        const plan = await office.preview(batch, { count: 2, route: n % 3 ? 'letters' : 'locked', headers });
        const answers = await Promise.all([
          office.execute(plan).expect(200),
          office.execute(plan).expect(200),
        ]);
        expect(answers.filter(({ body }) => body.replayed)).toHaveLength(1);
        await office.settled(plan);
        expect(await office.count(batch)).toBe(2);
      }),
    );
    expect(office.room.sent.map(({ to }) => to).toSorted()).toEqual(
      batches.flatMap((batch) => [`${batch}.0`, `${batch}.1`]).toSorted(),
    );
    await office.sweep();
    await expectNothingHeld(office);
    const leftovers = `SELECT name FROM pg_settings WHERE source = 'session' UNION ALL SELECT name FROM pg_prepared_statements`;
    for (const rows of await Promise.all(batches.map(() => office.dataSource.query(leftovers))))
      expect(rows).toEqual([]);
  });

  it.each(['fast', 'immediate'])('answers busy through a %s restart, and then carries on', async (mode) => {
    const office = await start({
      database: at(cluster.url),
      orm: { poolSize: 3 },
      options: { delivery: { pollInterval: 60_000 } },
    });
    const plan = await office.preview('a');
    await cluster.query('CHECKPOINT');
    const held = gate();
    office.room.onHandle = held.wait;
    const cut = Promise.all([office.execute(plan), office.tryPreview('b')]);
    await held.reached(2);
    await cluster.stop(mode);
    held.open();
    const answers = await Promise.all([
      cut,
      office.tryPreview('c'),
      office.tryPreview('c', { headers: { 'Idempotency-Key': 'k' } }),
      office.execute(plan),
    ]).finally(cluster.start);
    expect(answers.flat().map(({ body }) => body.code)).toEqual(Array(5).fill('busy'));

    expect(await office.count('a')).toBe(0);
    expect((await office.execute(plan).expect(200)).body.replayed).toBe(false);
    await office.settled(plan);
    expect([await office.count('a'), office.room.sent.length]).toEqual([1, 1]);
    await expectNothingHeld(office);
  });

  it.each([
    ['directly', () => cluster.url],
    ['through PgBouncer', () => bouncer.url],
  ])('migrates once when instances start together %s', async (_name, url) => {
    const offices = await Promise.all(
      [1, 2, 3].map(() => start({ database: at(url()), orm: { synchronize: false } })),
    );
    expect(await cluster.query('SELECT count(DISTINCT xmin::text)::int FROM plannable.migration')).toEqual([
      { count: 1 },
    ]);
    await offices[0].dataSource.synchronize();
    await offices[1].execute(await offices[2].preview('a')).expect(200);
  });

  it('needs only the privileges that the manual lists, and says so when it lacks them', async () => {
    await (await start({ database: at(cluster.url) })).close();
    await cluster.query(`DROP SCHEMA plannable CASCADE; CREATE ROLE app LOGIN;
      REVOKE ALL ON DATABASE postgres FROM PUBLIC; GRANT CONNECT ON DATABASE postgres TO app;
      GRANT SELECT, INSERT ON letter TO app`);
    const setup = { database: at(cluster.url.replace('postgres@', 'app@')), orm: { synchronize: false } };
    await expect(start(setup)).rejects.toThrow('may not create or use its schema');
    await cluster.query(migrationSql());
    await expect(start(setup)).rejects.toThrow('may not create or use its schema');

    await cluster.query(/```sql\n(GRANT[^`]+)```/.exec(readFileSync('docs/production.md', 'utf8'))![1]);
    const office = await start({ ...setup, options: { retention: { eraseAfter: 1 } } });
    await office.http
      .post('/decisions')
      .send({ reserve: ['other'] })
      .expect(200);
    const stale = await office.preview('a');
    const plan = await office.run('a', { count: 25, route: 'locked' });
    await office.execute(stale).expect(409);
    await office.sweep();
    expect((await office.execute(plan).expect(200)).body.result.body).toEqual({ $erased: true });
    expect((await office.get(stale.links.manifest)).history).toHaveLength(1);
  });
});
