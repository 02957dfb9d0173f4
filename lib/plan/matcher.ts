import type { Capture } from './capture.js';
import { StandIns } from './stand-ins.js';
import type { Cell, Row } from './table.js';
import { bare, instantOf, tokenize } from './tokens.js';

/** Timestamps are often rounded to the second. */
const ROUNDING = 1000;

export interface Expected {
  readonly cells: Row;
  readonly unknown?: readonly number[] | undefined;
}

/**
 * Decides whether observed values are the planned ones. A stand-in is bound to the first real value found in
 * its place, and must be that value everywhere after. A time may be later by the time between the runs.
 */
export class Matcher {
  readonly #standIns: StandIns;
  readonly #bound = new Map<string, string>();
  readonly #now: number;
  readonly #elapsed: number;

  constructor(planned: Capture, observed: Capture) {
    this.#standIns = new StandIns(planned.standIns);
    this.#now = planned.startedAt;
    this.#elapsed = observed.endedAt - planned.startedAt;
  }

  /** The positions that differ. Bindings are kept only when there are none, or when `keep` is set. */
  differences({ cells, unknown }: Expected, observed: Row, keep = false): number[] {
    const bindings: string[] = [];
    const differing: number[] = [];
    cells.forEach((cell, position) => {
      if (unknown?.includes(position) && !this.#isStandIn(cell)) return;
      if (!this.#same(cell, observed[position] ?? null, bindings)) differing.push(position);
    });
    if (differing.length > 0 && !keep) for (const token of bindings) this.#bound.delete(token);
    return differing;
  }

  /** The text that must be observed, padding aside, or undefined when that is still open. `exact` takes times as fixed. */
  resolve(cell: Cell, exact: boolean): Cell | undefined {
    if (cell === null || (exact && this.#standIns.size === 0)) return cell;
    let text = '';
    for (const part of tokenize(cell)) {
      const real = this.#isStandIn(part) ? this.#bound.get(bare(part)) : part;
      if (real === undefined || (!exact && instantOf(part, this.#now) !== undefined)) return undefined;
      text += real;
    }
    return text;
  }

  #isStandIn(text: Cell): boolean {
    return text !== null && this.#standIns.labelOf(text) !== undefined;
  }

  #same(planned: Cell, observed: Cell, bindings: string[]): boolean {
    if (planned === null || observed === null) return planned === observed;
    if (planned === observed && this.#standIns.size === 0) return true;
    if (this.#isStandIn(planned)) return this.#sameToken(planned, observed, bindings);
    const [expected, actual] = [tokenize(planned), tokenize(observed)];
    return (
      expected.length === actual.length &&
      expected.every((part, index) => this.#sameToken(part, actual[index]!, bindings))
    );
  }

  #sameToken(planned: string, observed: string, bindings: string[]): boolean {
    if (this.#isStandIn(planned)) {
      const [standIn, real] = [bare(planned), bare(observed)];
      if (this.#bound.has(standIn)) return this.#bound.get(standIn) === real;
      this.#bound.set(standIn, real);
      bindings.push(standIn);
      return true;
    }
    if (planned === observed) return true;
    const shift = (instantOf(observed, this.#now) ?? NaN) - (instantOf(planned, this.#now) ?? NaN);
    return shift >= 0 && shift <= this.#elapsed + ROUNDING;
  }
}
