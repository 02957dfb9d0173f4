import fc from 'fast-check';

const MIN_HITS = 5;
const PROBES = [10, 100, 1500];
const MAX_ATTEMPTS = 20_000;
const BIASED_ATTEMPTS = 10;

/** Samples with a fixed seed, so that a DTO is either always accepted or always refused. */
export function probe<T>(arbitrary: fc.Arbitrary<T>, numRuns = 100): T[] {
  return fc.sample(arbitrary, { numRuns, seed: numRuns, examples: [], path: '' });
}

/** A filter that gives up, where fast-check's own would loop for ever. */
class BoundedFilter<T> extends fc.Arbitrary<T> {
  constructor(
    private readonly source: fc.Arbitrary<T>,
    private readonly accepts: (value: T) => boolean,
    private readonly failure: () => Error,
  ) {
    super();
  }

  generate(random: fc.Random, bias: number | undefined): fc.Value<T> {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const next = this.source.generate(random, attempt < BIASED_ATTEMPTS ? bias : undefined);
      if (this.accepts(next.value)) return next;
    }
    throw this.failure();
  }

  canShrinkWithoutContext(value: unknown): value is T {
    return this.source.canShrinkWithoutContext(value) && this.accepts(value);
  }

  shrink(value: T, context: unknown): ReturnType<fc.Arbitrary<T>['shrink']> {
    return this.source.shrink(value, context).filter((next) => this.accepts(next.value));
  }
}

/** The accepted values of `source`, or undefined when they are too rare to be found by filtering. */
export function satisfying<T>(
  source: fc.Arbitrary<T>,
  accepts: (value: T) => boolean,
  failure: () => Error,
): fc.Arbitrary<T> | undefined {
  const found = PROBES.some((size) => {
    let hits = 0;
    return probe(source, size).some((value) => accepts(value) && ++hits >= MIN_HITS);
  });
  return found ? new BoundedFilter(source, accepts, failure) : undefined;
}
