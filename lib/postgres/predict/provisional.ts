import { randomInt } from 'node:crypto';
import type { Column } from '../catalog/table.js';

/** Each range lies above the real ids of its columns, leaves room for arithmetic, and is safe in JavaScript. */
const RANGES = {
  small: [30_000, 31_000],
  usual: [1_010_000_000, 1_060_000_000],
  high: [2_120_000_000, 2_140_000_000],
  huge: [8e15, 8.1e15],
} as const;

export type Range = keyof typeof RANGES;

export function rangeFor({ baseType, highSequence }: Column): Range {
  if (baseType === 'smallint') return 'small';
  return !highSequence ? 'usual' : baseType === 'integer' ? 'high' : 'huge';
}

/** The transaction-local setting that serves as a range's counter, since READ ONLY forbids `nextval`. */
export function counterOf(range: Range): string {
  return `plannable.${range}_id`;
}

/** The ids that a preview uses in place of sequence values. They start at random, so that they can be recognised. */
export class ProvisionalIds {
  readonly values = new Set<string>();
  readonly #last = new Map<Range, number>();

  last(range: Range): number {
    const [min, max] = RANGES[range];
    if (!this.#last.has(range)) this.#last.set(range, min + randomInt(max - min));
    return this.#last.get(range)!;
  }

  advance(range: Range, to: number): void {
    for (let value = this.last(range) + 1; value <= to; value++) this.values.add(String(value));
    this.#last.set(range, Math.max(to, this.last(range)));
  }
}
