import type { Track } from './barrier-app.js';

/** Stages an anomaly, and says whether it happened. Overlapping runs have all read before any of them writes. */
type Staging = (track: Track, overlap: boolean) => Promise<boolean>;

const TWO_ON_CALL = 'INSERT INTO item VALUES (1, 1), (2, 1)';
const TWO_ACCOUNTS = 'INSERT INTO item VALUES (1, 50), (2, 50), (3, 0)';
const TRANSFER = 'UPDATE item SET n = n + CASE id WHEN 1 THEN -10 ELSE 10 END WHERE id < 3';

const read = async (db, id) => (await db.query('SELECT n FROM item WHERE id = $1', [id]))[0].n;
const write = (db, id, n) => db.query('UPDATE item SET n = $2 WHERE id = $1', [id, n]);
const count = async (db, where) => (await db.query(`SELECT FROM item WHERE ${where}`)).length;
const nobodyOnCall = async (track: Track) => (await track.number('SELECT sum(n) FROM item')) === 0;

/** Previews two plans on the same state, and executes both. */
function twoPlans(
  rows: string,
  handler,
  happened: (track: Track, commits: number) => Promise<boolean>,
): Staging {
  return async (track, overlap) => {
    await track.reset(rows, handler);
    const plans = [await track.preview({ me: 1 }), await track.preview({ me: 2 })];
    const barrier = track.hold(...(overlap ? ['execute'] : []));
    const running: Promise<string>[] = [];
    for (const plan of plans) {
      running.push(track.execute(plan));
      await (overlap ? barrier.reachedBy(running.length) : running.at(-1));
    }
    barrier.open();
    const outcomes = (await Promise.all(running)).toSorted();
    expect(outcomes).toEqual(['execute', expect.stringMatching(/^(execute|plan_stale)$/)]);
    return happened(track, outcomes.filter((outcome) => outcome === 'execute').length);
  };
}

/** Executes one plan, with a plain SQL write before it or in the middle of it. Says whether it committed. */
async function commitsDespite(track: Track, overlap: boolean, change: string) {
  const plan = await track.preview({ me: 1 });
  if (!overlap) await track.sql(change);
  const barrier = track.hold(...(overlap ? ['execute'] : []));
  const running = track.execute(plan);
  if (overlap) await barrier.reachedBy(1).then(() => track.sql(change));
  barrier.open();
  expect(await running).toMatch(/^(execute|plan_stale)$/);
  return (await running) === 'execute';
}

async function leaveIfCovered({ db, me, pause, demand }) {
  demand((await count(db, 'n = 1')) > 1);
  await pause();
  await write(db, me, 0);
}

export const ANOMALIES: Record<string, Staging> = {
  'Lost update': twoPlans(
    'INSERT INTO item VALUES (1, 0)',
    async ({ db, pause }) => {
      const n = await read(db, 1);
      await pause();
      await write(db, 1, n + 1);
    },
    async (track, commits) => (await track.number('SELECT n FROM item')) !== commits,
  ),

  'Read skew in one request': async (track, overlap) => {
    await track.reset(TWO_ACCOUNTS, async ({ db, pause }) => {
      const first = await read(db, 1);
      await pause();
      await write(db, 3, first + (await read(db, 2)));
    });
    const barrier = track.hold('preview');
    const previewing = track.preview({});
    await barrier.reachedBy(1);
    await track.sql(TRANSFER);
    barrier.open();
    const committed = [(await track.execute(await previewing)) === 'execute'];
    const totals = [await track.number('SELECT n FROM item WHERE id = 3')];
    await track.sql('UPDATE item SET n = 0 WHERE id = 3');
    committed.push(await commitsDespite(track, overlap, TRANSFER));
    totals.push(await track.number('SELECT n FROM item WHERE id = 3'));
    return totals.some((total, at) => total !== (committed[at] ? 100 : 0));
  },

  'Read skew across a decision': async (track) => {
    await track.reset(TWO_ACCOUNTS, ({ db, total }) => write(db, 3, total));
    const isolation = { class: 'bounded-staleness', maxAge: 600_000 };
    const { body } = await track.http.post('/decisions').send({ isolation }).expect(200);
    const headers = { 'Decision-Id': body.decision_id };
    const get = async (id) => (await track.http.get(`/items/${id}`).set(headers).expect(200)).body.n;
    const first = await get(1);
    await track.sql(TRANSFER);
    const plan = await track.preview({ total: first + (await get(2)) }, headers);
    expect(plan.code ?? (await track.execute(plan))).toMatch(/^(execute|decision_aborted)$/);
    return (await track.number('SELECT n FROM item WHERE id = 3')) === 110;
  },

  'Write skew on rows': twoPlans(
    TWO_ON_CALL,
    async ({ db, me, pause, demand }) => {
      demand((await read(db, 3 - me)) === 1);
      await pause();
      await write(db, me, 0);
    },
    nobodyOnCall,
  ),

  'Write skew on a predicate': twoPlans(
    'INSERT INTO item VALUES (9, 4)',
    async ({ db, me, pause, demand }) => {
      const [{ used }] = await db.query('SELECT sum(n)::int AS used FROM item WHERE n > 0');
      demand(used + 4 <= 10);
      await pause();
      await db.query('INSERT INTO item VALUES ($1, 4)', [me]);
    },
    async (track) => (await track.number('SELECT sum(n) FROM item')) > 10,
  ),

  Phantom: async (track) => {
    await track.reset(TWO_ON_CALL, async ({ db }) => {
      await count(db, 'n = 1');
      await write(db, 1, 0);
    });
    const plan = await track.preview({});
    await track.sql('INSERT INTO item VALUES (3, 1)');
    const outcome = await track.execute(plan);
    expect(outcome).toMatch(/^(execute|plan_stale)$/);
    return outcome === 'execute';
  },

  'Two plans on "no such row"': twoPlans(
    '',
    async ({ db, me, pause, demand }) => {
      demand((await count(db, 'n = 7')) === 0);
      await pause();
      await db.query('INSERT INTO item VALUES ($1, 7)', [me]);
    },
    async (track) => (await track.number('SELECT count(*) FROM item')) > 1,
  ),

  'Write skew past too narrow a lock': twoPlans(
    TWO_ON_CALL,
    (run) =>
      run.db.transaction(async (db) => {
        await db.query('SELECT FROM item WHERE id = $1 FOR UPDATE', [run.me]);
        await leaveIfCovered({ ...run, db });
      }),
    nobodyOnCall,
  ),

  'Write skew with a write outside any plan': async (track, overlap) => {
    await track.reset(TWO_ON_CALL, leaveIfCovered);
    await commitsDespite(
      track,
      overlap,
      'UPDATE item SET n = 0 WHERE id = 2 AND (SELECT sum(n) FROM item) > 1',
    );
    return nobodyOnCall(track);
  },
};
