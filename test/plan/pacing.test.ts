import fc from 'fast-check';
import { atOnce, mapInSteps, paced, sortInSteps } from '../../lib/plan/pacing.js';

it('sortInSteps gives the order of toSorted, on which stored digests depend', () => {
  const texts = fc.array(fc.string({ unit: 'binary', maxLength: 3 }), {
    minLength: 1000,
    maxLength: 5000,
    size: 'max',
  });
  fc.assert(
    fc.property(texts, (given) => {
      expect(atOnce(sortInSteps(given))).toEqual(given.toSorted());
    }),
    { seed: 14, numRuns: 10 },
  );
});

it('paced lets other callbacks run before long work ends', async () => {
  let hasTurned = false;
  setImmediate(() => (hasTurned = true));
  const seen = await paced(mapInSteps(Array.from({ length: 1000 }), () => hasTurned));
  expect([seen[0], seen.at(-1)]).toEqual([false, true]);
});
