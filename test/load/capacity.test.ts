import { AsyncResource } from 'node:async_hooks';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { hasServer } from '../support/database.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';

// `npm run test:load` runs this folder under a 512 MB heap.

const times = (count, send) => Array.from({ length: count }, () => send().then());

function liveHeap() {
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  return process.memoryUsage().heapUsed;
}

/** Checks that each answer is a success or a clear refusal, and gives the bodies of the successes. */
function successes(answers) {
  for (const { status, body, headers } of answers.filter(({ status }) => status !== 200))
    expect([status, body.code, headers['retry-after']]).toEqual([503, 'busy', '1']);
  return answers.filter(({ status }) => status === 200).map(({ body }) => body);
}

(hasServer ? describe : describe.skip)('plans of 100,000 rows and 30 columns (needs a server)', () => {
  let lab: Lab, runs: number;
  const total = async () => (await lab.dataSource.query('SELECT sum(n)::int FROM wide'))[0].sum;

  beforeAll(async () => {
    lab = await startScriptedApp({ plannable: { show: ['wide'] } });
    const columns = Array.from({ length: 28 }, (_, at) => `'v' || (id + ${at}) AS c${at}`);
    await lab.reset(
      `CREATE TABLE wide AS SELECT id, 0 AS n, ${columns.join(', ')} FROM generate_series(1, 100000) id;
       ALTER TABLE wide ADD PRIMARY KEY (id)`,
    );
    lab.use((db) => {
      runs++;
      return db.query('UPDATE wide SET n = n + 1');
    });
  });
  afterAll(() => lab.close());

  it('five overlapping executes share one try, and all get its answer', async () => {
    const { body: plan } = await lab.http.post('/run/plan').expect(200);
    runs = 0;
    const executions = successes(await Promise.all(times(5, () => lab.execute(plan))));
    expect(executions.map(({ replayed }) => replayed).toSorted((a, b) => a - b)).toEqual([
      false,
      true,
      true,
      true,
      true,
    ]);
    expect([runs, await total()]).toEqual([1, 100_000]);
  }, 180_000);

  it('eight previews each get their plan or busy', async () => {
    const plans = successes(await Promise.all(times(8, () => lab.http.post('/run/plan'))));
    expect(new Set(plans.map(({ status, changes }) => `${status} ${changes[0].count}`))).toEqual(
      new Set(['ready 100000']),
    );
  }, 180_000);

  it('four previews leave the event loop to other requests throughout', async () => {
    const [delays, start] = [monitorEventLoopDelay(), performance.now()];
    delays.enable();
    successes(await Promise.all(times(4, () => lab.http.post('/run/plan'))));
    delays.disable();
    const shareOfLongestStall = delays.max / 1e6 / (performance.now() - start);
    expect(shareOfLongestStall).toBeLessThan(0.1);
  }, 180_000);

  it("a run's rows are freed although the app keeps its async context", async () => {
    const [kept, before] = [[], liveHeap()];
    lab.use((db) => {
      kept.push(new AsyncResource('kept'));
      return db.query('UPDATE wide SET n = n + 1');
    });
    for (let round = 0; round < 3; round++)
      await lab.execute((await lab.http.post('/run/plan')).body).expect(200);
    expect([kept.length, liveHeap() - before < 50 * 2 ** 20]).toEqual([6, true]);
  }, 180_000);
});

(hasServer ? describe : describe.skip)('on a pool of 10 (needs a server)', () => {
  let lab: Lab, inside: number, isOpen: boolean;

  beforeAll(async () => {
    lab = await startScriptedApp({
      plannable: { show: ['t'] },
      orm: { poolSize: 10 },
      options: { capacity: { wait: 500, memory: 1 } },
    });
    await lab.reset('CREATE TABLE t AS SELECT id, 0 AS n FROM generate_series(1, 20000) id');
  });
  afterAll(() => lab.close());

  function holdAfter(statement) {
    [inside, isOpen] = [0, false];
    lab.use(async (db) => {
      await db.query(statement);
      inside++;
      await until(() => isOpen);
    });
  }

  it('12 slow previews leave connections to other routes, and those that wait too long get busy', async () => {
    holdAfter('SELECT 1');
    const answers = [];
    const previews = times(12, () => lab.http.post('/run/plan')).map(async (sent) =>
      answers.push(await sent),
    );
    await until(() => answers.length === 6);
    expect([inside, successes(answers), await lab.dataSource.query('SELECT 1 AS one')]).toEqual([
      6,
      [],
      [{ one: 1 }],
    ]);
    isOpen = true;
    await Promise.all(previews);
    expect(successes(answers)).toHaveLength(6);
  });

  it('a long queue that keeps moving refuses nobody', async () => {
    lab.use(() => sleep(100));
    expect(successes(await Promise.all(times(60, () => lab.http.post('/run/plan'))))).toHaveLength(60);
  });

  it('12 executes of one slow plan take one connection', async () => {
    holdAfter('UPDATE t SET n = 1 WHERE id = 1');
    isOpen = true;
    const { body: plan } = await lab.http.post('/run/plan');
    [inside, isOpen] = [0, false];
    const executes = times(12, () => lab.execute(plan));
    const { master: pool } = lab.dataSource.driver;
    await until(() => inside === 1);
    await sleep(600);
    expect(pool.totalCount - pool.idleCount).toBe(1);
    isOpen = true;
    expect([successes(await Promise.all(executes)).length, inside]).toEqual([12, 1]);
  });

  it('a large plan waits for memory and then gets busy, while small plans pass', async () => {
    holdAfter('UPDATE t SET n = n + 1');
    const first = lab.http.post('/run/plan').then();
    await until(() => inside === 1);
    const { body: refusal } = await lab.http.post('/run/plan').expect(503);
    expect(refusal).toMatchObject({ code: 'busy', detail: expect.stringContaining('memory') });

    lab.use((db) => db.query('UPDATE t SET n = 5 WHERE id = 1'));
    expect((await lab.http.post('/run/plan')).body.status).toBe('ready');
    isOpen = true;
    expect((await first).body.changes[0].count).toBe(20_000);
  });

  it('an execute that is refused for memory commits nothing, and can be sent again', async () => {
    holdAfter('UPDATE t SET n = 7');
    isOpen = true;
    const { body: plan } = await lab.http.post('/run/plan');
    [inside, isOpen] = [0, false];
    const hog = lab.http.post('/run/plan').then();
    await until(() => inside === 1);
    await lab.execute(plan).expect(503);
    const changed = () => lab.dataSource.query('SELECT count(*)::int FROM t WHERE n = 7');
    expect(await changed()).toEqual([{ count: 0 }]);

    isOpen = true;
    await hog;
    await lab.execute(plan).expect(200);
    expect(await changed()).toEqual([{ count: 20_000 }]);
  });
});
