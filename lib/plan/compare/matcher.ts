import type { Capture } from '../capture.js';
import type { Cell, Row } from '../table.js';
import { phraseReplacer } from '../unknowns/placeholders.js';
import { StandIns } from '../unknowns/stand-ins.js';
import { instantOf, tokenize, unpadToken, withClaims } from '../unknowns/tokens.js';

/** Timestamps are often rounded to the second, and the clocks of two machines differ by a few more. */
const CLOCK_TOLERANCE = 5000;

export interface Expected {
  readonly cells: Row;
  readonly unknown?: readonly number[] | undefined;
}

/**
 * Decides whether observed values are the planned ones. A stand-in is bound to the first real value found in
 * its place, and must be that value everywhere after. A clock's value may shift by the time between the runs.
 */
export class Matcher {
  readonly #standIns: StandIns;
  readonly #bound = new Map<string, string>();
  /** For each inline call, a function that puts its real result in place of its placeholder. */
  readonly #resultReplacers: readonly ((text: string) => string)[];
  readonly #now: number;
  readonly #elapsed: number;
  readonly #clockTimes: ReadonlySet<number> | undefined;

  constructor(planned: Capture, observed: Pick<Capture, 'inlineCalls' | 'endedAt'>) {
    this.#resultReplacers = planned.inlineCalls.map(({ leaves }, at) => {
      const real = observed.inlineCalls[at]?.leaves;
      const pairs = Object.entries(leaves).map(([path, text]) => [text, real?.[path] ?? text] as const);
      return phraseReplacer(new Map(pairs));
    });
    this.#standIns = new StandIns(planned.standIns);
    this.#clockTimes = planned.clockTimes && new Set(planned.clockTimes);
    this.#now = planned.startedAt;
    this.#elapsed = observed.endedAt - planned.startedAt;
  }

  /** Without stand-ins, equal text is a match. With them, equal text may be a provisional value stored by mistake. */
  get hasNoStandIns(): boolean {
    return this.#standIns.size === 0;
  }

  /** The positions that differ. Bindings are kept only when there are none, or when `keep` is set. */
  differences({ cells, unknown }: Expected, observed: Row, keep = false): number[] {
    const bindings: string[] = [];
    const differing: number[] = [];
    cells.forEach((cell, position) => {
      if (unknown?.includes(position) && !this.#isStandIn(cell)) return;
      const isSame = (variant: Cell): boolean => this.#same(variant, observed[position] ?? null, bindings);
      if (!isSame(cell) && !this.#withResults(cell).some(isSame)) differing.push(position);
    });
    if (differing.length > 0 && !keep) for (const token of bindings) this.#bound.delete(token);
    return differing;
  }

  /**
   * The text that a planned cell must have in the run, apart from leading zeros. Undefined if that is not known yet, as
   * for an unbound stand-in. With `exact`, times are taken not to shift.
   */
  resolve(cell: Cell, exact: boolean): Cell | undefined {
    if (this.#withResults(cell).length > 0 || (!exact && cell?.includes('eyJ'))) return undefined;
    if (cell === null || (exact && this.#standIns.size === 0)) return cell;
    let text = '';
    for (const part of tokenize(cell)) {
      const real = this.#isStandIn(part) ? this.#bound.get(unpadToken(part)) : part;
      if (real === undefined || (!exact && this.#clockTimeOf(part) !== undefined)) return undefined;
      text += real;
    }
    return text;
  }

  /** The variants of a cell with one inline call's real result filled in, and with all of them. */
  #withResults(cell: Cell): string[] {
    if (cell === null || this.#resultReplacers.length === 0) return [];
    const withOne = this.#resultReplacers.map((replace) => replace(cell));
    const withAll = this.#resultReplacers.reduce((text, replace) => replace(text), cell);
    return [...withOne, withAll].filter((variant) => variant !== cell);
  }

  #isStandIn(text: Cell): boolean {
    return text !== null && this.#standIns.labelOf(text) !== undefined;
  }

  #same(planned: Cell, observed: Cell, bindings: string[]): boolean {
    if (planned === null || observed === null) return planned === observed;
    if (planned === observed && this.hasNoStandIns) return true;
    if (this.#isStandIn(planned)) return this.#sameToken(planned, observed, bindings);
    const [expected, actual] = [tokenize(withClaims(planned)), tokenize(withClaims(observed))];
    if (expected.length !== actual.length) return false;
    return expected.every((part, index) => this.#sameToken(part, actual[index]!, bindings));
  }

  #sameToken(planned: string, observed: string, bindings: string[]): boolean {
    if (this.#isStandIn(planned)) {
      const [standIn, real] = [unpadToken(planned), unpadToken(observed)];
      if (this.#bound.has(standIn)) return this.#bound.get(standIn) === real;
      this.#bound.set(standIn, real);
      bindings.push(standIn);
      return true;
    }
    if (planned === observed) return true;
    const shift = (instantOf(observed, this.#now) ?? NaN) - (this.#clockTimeOf(planned) ?? NaN);
    // The time between the runs is negative on an instance whose clock is behind.
    const [least, most] = [Math.min(this.#elapsed, 0), Math.max(this.#elapsed, 0)];
    return shift >= least - CLOCK_TOLERANCE && shift <= most + CLOCK_TOLERANCE;
  }

  #clockTimeOf(token: string): number | undefined {
    const instant = instantOf(token, this.#now);
    return instant !== undefined && this.#clockTimes?.has(instant) !== false ? instant : undefined;
  }
}
