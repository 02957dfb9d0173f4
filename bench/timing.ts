/** Prepares one sample, untimed, and returns the work to time. */
export type Side = () => Promise<() => Promise<unknown>>;

/** Medians, in milliseconds. */
export interface Timing {
  readonly library: number;
  readonly baseline: number;
  readonly samples: number;
}

const WARM_UP = { pairs: 1, milliseconds: 1500 };
const MEASURED = { pairs: 5, milliseconds: 7000 };

export async function timeInterleaved(library: Side, baseline: Side): Promise<Timing> {
  await samplePairs([library, baseline], WARM_UP);
  const [ours, theirs] = await samplePairs([library, baseline], MEASURED);
  return { library: median(ours), baseline: median(theirs), samples: ours.length };
}

/** Goes on until both minimums are met. The sides take turns to go first, so that drift and garbage fall on both. */
async function samplePairs(
  sides: readonly [Side, Side],
  atLeast: typeof MEASURED,
): Promise<[number[], number[]]> {
  const samples: [number[], number[]] = [[], []];
  const end = performance.now() + atLeast.milliseconds;
  for (let pair = 0; pair < atLeast.pairs || performance.now() < end; pair++) {
    for (const side of pair % 2 === 0 ? ([0, 1] as const) : ([1, 0] as const)) {
      const work = await sides[side]();
      const start = performance.now();
      await work();
      samples[side].push(performance.now() - start);
    }
  }
  return samples;
}

function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}
