import { CLASSES, describeOnServer, outcomeOf, tally, useBarrierApp, type Track } from './barrier-app.js';

const [CALLERS, SEATS] = [50, 10];
const FULL_HOUSE = { seated: SEATS, rule_broken: CALLERS - SEATS };
const TEAM = 'INSERT INTO item VALUES (0, 0)';
const everyone = Array.from({ length: CALLERS }, (_, at) => at + 1);

async function countThenInsert({ db, me, pause, demand }) {
  const [{ taken }] = await db.query('SELECT count(*)::int AS taken FROM item WHERE n = 1');
  demand(taken < SEATS);
  await pause();
  await db.query('INSERT INTO item VALUES ($1, 1)', [me]);
}

/** Any answer but a seat, a full house or a stale plan ends the caller's try, and so shows in the tally. */
async function byPlan(track: Track, me: number, plan?) {
  const http = track.as(`caller-${me}`);
  plan ??= (await http.post('/run/plan').send({ me }).expect(200)).body;
  if (plan.status === 'blocked') return plan.validation[0].code;
  const outcome = outcomeOf((await http.post(plan.links.execute)).body);
  return outcome === 'plan_stale' ? byPlan(track, me) : outcome === 'execute' ? 'seated' : outcome;
}

async function directly(track: Track, me: number) {
  const { status, body } = await track.as(`caller-${me}`).post('/run').send({ me });
  return status === 201 ? 'seated' : body.code;
}

/** Every plan is made while all seats are free, so all of them start out valid. */
async function race(track: Track, isDirect = (_me: number) => false) {
  const plans = await Promise.all(
    everyone.map(async (me) => (await track.as(`caller-${me}`).post('/run/plan').send({ me })).body),
  );
  const outcomes = await Promise.all(
    everyone.map((me, at) => (isDirect(me) ? directly(track, me) : byPlan(track, me, plans[at]))),
  );
  expect((await track.sql('SELECT id FROM item WHERE n = 1 ORDER BY id')).map(({ id }) => id)).toEqual(
    everyone.filter((_me, at) => outcomes[at] === 'seated'),
  );
  return tally(outcomes);
}

for (const name of ['serializable', 'coordinated']) {
  describeOnServer(`under ${name}`, () => {
    const track = useBarrierApp(CLASSES[name]);

    it('exactly 10 of 50 callers get one of 10 seats', async () => {
      await track().reset(TEAM, countThenInsert);
      expect(await race(track())).toEqual(FULL_HOUSE);
    });
  });
}

const ROW_LOCK = 'SELECT FROM item WHERE id = 0 FOR UPDATE';
const TABLE_LOCK = 'LOCK TABLE item IN SHARE ROW EXCLUSIVE MODE';

describeOnServer('a handler that locks, counts and inserts', () => {
  const track = useBarrierApp('serializable');

  describe.each([
    [ROW_LOCK, 'READ COMMITTED'],
    ['SELECT pg_advisory_xact_lock(1)', 'READ COMMITTED'],
    [TABLE_LOCK, 'READ COMMITTED'],
    [TABLE_LOCK, 'REPEATABLE READ'],
  ])('with %s at %s', (lock, level) => {
    const handler = (run) =>
      run.db.transaction(level, async (db) => {
        await db.query(lock);
        await countThenInsert({ ...run, db });
      });

    it('seats exactly 10 of 50 callers, while direct calls race too', async () => {
      await track().reset(TEAM, handler);
      expect(await race(track(), (me) => me % 5 === 0)).toEqual(FULL_HOUSE);
    });

    it('is stale once the table is gone', async () => {
      await track().reset(TEAM, handler);
      const plan = await track().preview({ me: 1 });
      await track().sql('DROP TABLE item');
      expect(await track().execute(plan)).toBe('plan_stale');
    });

    it('sees the last seat go to the direct call that it waited for', async () => {
      await track().reset(`${TEAM}; INSERT INTO item SELECT generate_series(101, 109), 1`, handler);
      const plan = await track().preview({ me: 1 });
      const barrier = track().hold('direct');
      const direct = directly(track(), 2);
      await barrier.reachedBy(1);
      const execution = track().execute(plan);
      await barrier.reachedBy(2);
      barrier.open();
      expect(await Promise.all([direct, execution])).toEqual(['seated', 'plan_stale']);
    });
  });
});
