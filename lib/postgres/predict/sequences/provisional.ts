import { randomInt } from 'node:crypto';
import { entryOf } from '../../../plan/multimap.js';
import type { Row, TableShape } from '../../../plan/table.js';
import { unpadToken } from '../../../plan/unknowns/tokens.js';
import type { Column } from '../../catalog/table.js';
import type { Parameter } from '../../wire/pipeline.js';

/** Each range lies above the real ids of its columns, leaves room for arithmetic, and is safe in JavaScript. */
const RANGES = {
  small: [30_000, 31_000],
  usual: [1_010_000_000, 1_060_000_000],
  high: [2_120_000_000, 2_140_000_000],
  huge: [8e15, 8.1e15],
} as const;

/** A number that is long enough to be in one of the ranges. */
export const LONG_NUMBER = /\d{5,}/g;

export type Range = keyof typeof RANGES;

export function rangeFor({ baseType, highSequence }: Column): Range {
  if (baseType === 'smallint') return 'small';
  return !highSequence ? 'usual' : baseType === 'integer' ? 'high' : 'huge';
}

export interface Sequence {
  /** Null where the name is computed. */
  readonly name: string | null;
  readonly range: Range;
  /** The provisional ids that it has given, in order. */
  readonly ids: string[];
}

/** A sequence for one query, since READ ONLY forbids `nextval`. It first gives `last + step`. */
export type Counter = Readonly<{ sequence: Sequence; last: bigint; step: bigint }>;

/** What stands in for the sequences in a query. */
export interface IdSource {
  counters(sequences: readonly Sequence[]): Counter[];
  /** Takes note of the value that a query has left a counter at. */
  advance(counter: Counter, to: bigint): void;
}

/** The ids that a preview uses in place of sequence values. They start at random, so that they can be recognised. */
export class ProvisionalIds implements IdSource {
  readonly values = new Set<string>();
  /** Values that were computed from an id, and in which it cannot be recognised. */
  readonly derived = new Set<string>();
  /** The names of the columns that the run has stored ids in. */
  readonly columns = new Set<string>();
  readonly #sequences = new Map<string, Sequence>();
  readonly #last = new Map<Range, bigint>();

  get sequences(): Sequence[] {
    return [...this.#sequences.values()];
  }

  sequence(name: string | null, range: Range): Sequence {
    const key = `${range} ${name?.replace(/^public\./, '')}`;
    return entryOf(this.#sequences, key, () => ({ name, range, ids: [] }));
  }

  /** The sequences of one query take turns, so that no two of them give the same id. */
  counters(sequences: readonly Sequence[]): Counter[] {
    const step = BigInt(sequences.length);
    return sequences.map((sequence, at) => ({
      sequence,
      step,
      last: this.#lastIn(sequence.range) - BigInt(at),
    }));
  }

  advance({ sequence, last, step }: Counter, to: bigint): void {
    for (let value = last + step; value <= to; value += step) {
      const id = String(value);
      if (!this.values.has(id)) sequence.ids.push(id);
      this.values.add(id);
    }
    if (to > this.#lastIn(sequence.range)) this.#last.set(sequence.range, to);
  }

  /** Whether a value is an id, or has one in it. */
  areIn(value: Parameter | undefined): boolean {
    if (this.values.size === 0 || typeof value !== 'string') return false;
    return value.match(LONG_NUMBER)?.some((number) => this.values.has(unpadToken(number))) ?? false;
  }

  noteColumns({ columns }: TableShape, row: Row | null | undefined): void {
    if (this.values.size === 0) return;
    row?.forEach((cell, at) => this.areIn(cell) && this.columns.add(columns[at]!.name));
  }

  #lastIn(range: Range): bigint {
    const [min, max] = RANGES[range];
    return entryOf(this.#last, range, () => BigInt(min + randomInt(max - min)));
  }
}
