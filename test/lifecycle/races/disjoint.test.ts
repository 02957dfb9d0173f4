import { CLASSES, describeOnServer, tally, useBarrierApp } from './barrier-app.js';

const ids = Array.from({ length: 200 }, (_, at) => at + 1);

async function increment({ db, me }) {
  const [{ n }] = await db.query('SELECT n FROM item WHERE id = $1', [me]);
  await db.query('UPDATE item SET n = $2 WHERE id = $1', [me, n + 1]);
}

describe.each([
  ['serializable', 'serializable', () => []],
  ['coordinated, with a lock each', CLASSES.coordinated, (me) => [`item:${me}`]],
  ['coordinated, all behind one lock', CLASSES.coordinated, () => ['shared']],
])('under %s', (_name, isolation, locksOf) => {
  describeOnServer('200 plans on disjoint rows', () => {
    const track = useBarrierApp(isolation);

    it('all commit when they are executed at once', async () => {
      const { reset, preview, execute, number } = track();
      await reset('INSERT INTO item SELECT generate_series(1, 200), 0; ANALYZE item', increment);
      const plans = await Promise.all(ids.map((me) => preview({ me, locks: locksOf(me) })));
      expect(tally(await Promise.all(plans.map(execute)))).toEqual({ execute: 200 });
      expect(await number('SELECT count(*) FROM item WHERE n = 1')).toBe(200);
    });
  });
});
