import { startCluster, type Cluster } from '../support/cluster.js';
import { until } from '../support/until.js';
import { at, describeOnServer, startLettersApp, type Office } from '../support/letters-app.js';

describeOnServer('with a streaming replica', () => {
  let primary: Cluster, replica: Cluster, office: Office;
  let ranOn: string[];

  async function catchUp() {
    await replica.query('SELECT pg_wal_replay_resume()');
    await primary.query(`INSERT INTO letter VALUES (gen_random_uuid(), 'tick', '')`);
    const [{ lsn }] = await primary.query('SELECT pg_current_wal_flush_lsn() AS lsn');
    await until(
      async () => (await replica.query(`SELECT WHERE pg_last_wal_replay_lsn() >= '${lsn}'`)).length,
    );
  }

  async function fallBehind(batch: string) {
    await replica.query('SELECT pg_wal_replay_pause()');
    await until(
      async () => (await replica.query(`SELECT WHERE pg_get_wal_replay_pause_state() = 'paused'`)).length,
    );
    await primary.query(`INSERT INTO letter VALUES ('unseen ${batch}', '${batch}', '')`);
  }

  const lagReaches = (lag: string) =>
    until(
      async () =>
        (await replica.query(`SELECT WHERE now() - pg_last_xact_replay_timestamp() > '${lag}'`)).length,
    );

  beforeAll(async () => {
    primary = await startCluster();
    replica = await startCluster(primary);
    const replication = { master: { url: primary.url }, slaves: [{ url: replica.url }] };
    office = await startLettersApp({ database: at(primary.url), orm: { url: undefined, replication } });
    office.room.onHandle = async (dataSource) => {
      const [{ port }] = await dataSource.query(`SELECT current_setting('port') AS port, now()`);
      ranOn.push(Number(port) === replica.port ? 'replica' : 'primary');
    };
  });
  afterAll(async () => {
    await office?.close();
    await replica?.close();
    await primary?.close();
  });
  beforeEach(async () => {
    ranOn = [];
    await catchUp();
  });

  it('previews on the replica, and executes on the primary', async () => {
    await office.run('a');
    expect(ranOn).toEqual(['replica', 'primary']);
    expect(await primary.query(`SELECT id FROM letter WHERE batch = 'a'`)).toEqual([{ id: 'a.0' }]);
  });

  it('refuses a plan that missed a row which only the primary has', async () => {
    await fallBehind('b');
    const plan = await office.preview('b');
    expect([plan.status, ranOn]).toEqual(['ready', ['replica']]);
    expect((await office.execute(plan).expect(409)).body.code).toBe('plan_stale');
  });

  it('dates reads back by the lag', async () => {
    await fallBehind('c');
    const missedAt = Date.now();
    await lagReaches('1 s');
    const { reads } = await office.get((await office.preview('c')).links.manifest);
    expect(Date.parse(reads[0].read_at)).toBeLessThan(missedAt + 500);
  });

  it('previews on the primary when the lag is over maxAge', async () => {
    await fallBehind('d');
    await lagReaches('1 s');
    const plan = await office.preview('d', { route: 'recent' });
    expect([ranOn, plan.effects[0].items]).toEqual([['primary'], [{ to: 'd.1' }]]);
  });

  it('previews on the primary while the replica is down', async () => {
    await replica.stop();
    await office.run('e').finally(replica.start);
    expect(ranOn).toEqual(['primary', 'primary']);
  });
});
