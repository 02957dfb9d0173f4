import { Blocker } from './issue.js';

/** How large one run may be. */
export interface Limits {
  /** Changed rows, with those of cascades and triggers. Default 100,000. */
  readonly rows: number;
  /** Effects of all kinds. Default 10,000. */
  readonly effects: number;
  /** Bytes of captured rows, statements and effect arguments. Default 64 MB. */
  readonly bytes: number;
  /** Milliseconds. Default 30,000. */
  readonly duration: number;
  /** Bytes in the body of a request to be previewed. Default 16 MB. */
  readonly body: number;
  /** Levels of objects and arrays in a request's body, or in what a plan shows of an effect. Default 200, at most 256. */
  readonly depth: number;
}

export const DEFAULT_LIMITS: Limits = {
  rows: 100_000,
  effects: 10_000,
  bytes: 64 * 2 ** 20,
  duration: 30_000,
  body: 16 * 2 ** 20,
  depth: 200,
};

const EXCESS: Record<keyof Limits, (limit: string) => string> = {
  rows: (limit) => `changes more than ${limit} rows`,
  effects: (limit) => `has more than ${limit} effects`,
  bytes: (limit) => `captures more than ${limit} bytes`,
  duration: (limit) => `takes more than ${limit} ms`,
  body: (limit) => `has a body of more than ${limit} bytes`,
  depth: (limit) => `has data that is nested more than ${limit} levels deep`,
};

export function limitExceeded(limits: Limits, name: keyof Limits): Blocker {
  return new Blocker(
    'limit_exceeded',
    `This request ${EXCESS[name](limits[name].toLocaleString('en-US'))}.`,
    name === 'depth'
      ? 'Flatten the data, or pass its deep part as a string.'
      : `Narrow the request, or raise limits.${name} in PlannableModule's options.`,
  );
}

/** Counts what a run has used, and refuses once that passes a limit. */
export class Budget {
  readonly #used = { effects: 0, bytes: 0 };

  constructor(readonly limits: Limits) {}

  spend(name: 'effects' | 'bytes', amount: number): void {
    this.#used[name] += amount;
    if (this.#used[name] > this.limits[name]) throw limitExceeded(this.limits, name);
  }
}

/**
 * A guess is a preview that the handler refused after a write, as when it counts wrong codes. A caller may make this
 * many for one operation within `GUESS_WINDOW` milliseconds.
 */
export const MAX_GUESSES = 5;
export const GUESS_WINDOW = 15 * 60_000;

/** After this many idle milliseconds, an open transaction is assumed to be waiting for the work queued behind it. */
export const STALL_TIME = 1000;
