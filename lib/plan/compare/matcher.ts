import type { Capture } from '../capture.js';
import type { Cell, Row } from '../table.js';
import { phraseReplacer } from '../unknowns/placeholders.js';
import { StandIns } from '../unknowns/stand-ins.js';
import { bare, instantOf, tokenize, withClaims } from '../unknowns/tokens.js';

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
  /** For each inline call, what puts its real result in place of its placeholder. */
  readonly #results: readonly ((text: string) => string)[];
  readonly #now: number;
  readonly #elapsed: number;
  readonly #clockTimes: ReadonlySet<number> | undefined;

  constructor(planned: Capture, observed: Pick<Capture, 'inlineCalls' | 'endedAt'>) {
    this.#results = planned.inlineCalls.map(({ leaves }, at) =>
      phraseReplacer(
        new Map(
          Object.entries(leaves).map(([path, text]) => [
            text,
            observed.inlineCalls[at]?.leaves[path] ?? text,
          ]),
        ),
      ),
    );
    this.#standIns = new StandIns(planned.standIns);
    this.#clockTimes = planned.clockTimes && new Set(planned.clockTimes);
    this.#now = planned.startedAt;
    this.#elapsed = observed.endedAt - planned.startedAt;
  }

  /** With no stand-ins, equal text is a match. With them, it may be a provisional value that was stored for real. */
  get takesLiterally(): boolean {
    return this.#standIns.size === 0;
  }

  /** The positions that differ. Bindings are kept only when there are none, or when `keep` is set. */
  differences({ cells, unknown }: Expected, observed: Row, keep = false): number[] {
    const bindings: string[] = [];
    const differing: number[] = [];
    cells.forEach((cell, position) => {
      if (unknown?.includes(position) && !this.#isStandIn(cell)) return;
      const isSame = (reading: Cell): boolean => this.#same(reading, observed[position] ?? null, bindings);
      if (!isSame(cell) && !this.#withResults(cell).some(isSame)) differing.push(position);
    });
    if (differing.length > 0 && !keep) for (const token of bindings) this.#bound.delete(token);
    return differing;
  }

  /** The text that must be observed, padding aside, or undefined when that is still open. `exact` takes times as fixed. */
  resolve(cell: Cell, exact: boolean): Cell | undefined {
    if (this.#withResults(cell).length > 0 || (!exact && cell?.includes('eyJ'))) return undefined;
    if (cell === null || (exact && this.#standIns.size === 0)) return cell;
    let text = '';
    for (const part of tokenize(cell)) {
      const real = this.#isStandIn(part) ? this.#bound.get(bare(part)) : part;
      if (real === undefined || (!exact && this.#clockTimeOf(part) !== undefined)) return undefined;
      text += real;
    }
    return text;
  }

  /** What the text becomes with each inline call's real result in it, and with all of them. */
  #withResults(cell: Cell): string[] {
    if (cell === null || this.#results.length === 0) return [];
    const readings = [
      ...this.#results.map((fill) => fill(cell)),
      this.#results.reduce((text, fill) => fill(text), cell),
    ];
    return readings.filter((reading) => reading !== cell);
  }

  #isStandIn(text: Cell): boolean {
    return text !== null && this.#standIns.labelOf(text) !== undefined;
  }

  #same(planned: Cell, observed: Cell, bindings: string[]): boolean {
    if (planned === null || observed === null) return planned === observed;
    if (planned === observed && this.takesLiterally) return true;
    if (this.#isStandIn(planned)) return this.#sameToken(planned, observed, bindings);
    const [expected, actual] = [tokenize(withClaims(planned)), tokenize(withClaims(observed))];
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
