/** Prepares one sample, unmeasured, and returns the work to measure. */
export type Side = () => Promise<() => Promise<unknown>>;

export type Meter = (work: () => Promise<unknown>) => Promise<number>;

/** Medians, in the meter's unit. */
export interface Timing {
  readonly library: number;
  readonly baseline: number;
  readonly samples: number;
}

export interface Effort {
  readonly meter?: Meter | undefined;
  /** The least milliseconds of warming up, and of measuring. */
  readonly warmUp?: number;
  readonly measured?: number;
  /** The least pairs of samples. */
  readonly pairs?: number;
}

export const stopwatch: Meter = async (work) => {
  const start = performance.now();
  await work();
  return performance.now() - start;
};

export async function timeInterleaved(
  library: Side,
  baseline: Side,
  { meter = stopwatch, warmUp = 1500, measured = 4000, pairs = 5 }: Effort = {},
): Promise<Timing> {
  await samplePairs([library, baseline], meter, 1, warmUp);
  const [ours, theirs] = await samplePairs([library, baseline], meter, pairs, measured);
  return { library: median(ours), baseline: median(theirs), samples: ours.length };
}

/** Goes on until both minimums are met. The sides take turns to go first, so that drift and garbage fall on both. */
async function samplePairs(
  sides: readonly [Side, Side],
  meter: Meter,
  pairs: number,
  milliseconds: number,
): Promise<[number[], number[]]> {
  const samples: [number[], number[]] = [[], []];
  const end = performance.now() + milliseconds;
  for (let pair = 0; pair < pairs || performance.now() < end; pair++) {
    for (const side of pair % 2 === 0 ? ([0, 1] as const) : ([1, 0] as const)) {
      samples[side].push(await meter(await sides[side]()));
    }
  }
  return samples;
}

function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}
