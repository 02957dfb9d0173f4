import type { Capture } from '../capture.js';
import type { Cell, Row } from '../table.js';
import { phraseReplacer } from '../unknowns/placeholders.js';
import { StandIns } from '../unknowns/stand-ins.js';
import { hasJwtId, instantOf, jwtsIn, tokenAt, withClaims } from '../unknowns/tokens.js';
import { Bindings } from './bindings.js';
import { sameDocument } from './documents.js';

/** Timestamps are often rounded to the second, and the clocks of two machines differ by a few more. */
const CLOCK_TOLERANCE = 5000;

/** The rest of a key in JSON. */
const KEY_END = /[^"]{0,256}"\s*:/y;

export interface Expected {
  readonly cells: Row;
  readonly unknown?: readonly number[] | undefined;
}

/**
 * Decides whether observed values are the planned ones. A stand-in is bound to the first real value found in
 * its place, and must be that value everywhere after. A clock's value may shift by the time between the runs.
 */
export class Matcher {
  readonly bindings: Bindings;
  /** While this is set, objects whose keys could be paired in several ways are passed over, and counted. */
  postponed: { count: number } | undefined;
  readonly #standIns: StandIns;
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
    this.bindings = new Bindings(planned);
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
    const { mark } = this.bindings;
    const differing: number[] = [];
    cells.forEach((cell, position) => {
      const real = observed[position] ?? null;
      const isSame = (variant: Cell): boolean => this.#same(variant, real);
      const matches = unknown?.includes(position)
        ? this.#sameUnknown(cell, real)
        : isSame(cell) || this.#withResults(cell).some(isSame);
      if (!matches) differing.push(position);
    });
    if (differing.length > 0 && !keep) this.bindings.undo(mark);
    return differing;
  }

  /** Returns whether a choice may be left for later, when more stand-ins are bound. */
  postpone(): boolean {
    return this.postponed !== undefined && ++this.postponed.count > 0;
  }

  hasStandInKey(text: string, parts?: readonly string[]): boolean {
    if (this.hasNoStandIns || !/^["[{]/.test(text)) return false;
    let end = 0;
    return (parts ?? this.#standIns.split(text)).some((part, at) => {
      KEY_END.lastIndex = end += part.length;
      return at % 2 === 1 && this.#isStandIn(part) && KEY_END.test(text);
    });
  }

  /**
   * The text that a planned cell must have in the run, apart from leading zeros. Undefined if that is not known yet, as
   * for an unbound stand-in. With `exact`, times are taken not to shift.
   */
  resolve(cell: Cell, exact: boolean): Cell | undefined {
    if (this.#withResults(cell).length > 0 || (!exact && cell?.includes('eyJ'))) return undefined;
    if (cell === null) return cell;
    if (this.#isStandIn(cell)) return this.#onlyFormOf(cell, true);
    if (exact && !this.#standIns.mayBeIn(cell)) return cell;
    const parts = this.#standIns.split(cell);
    if (this.hasStandInKey(cell, parts)) return undefined;
    let text = '';
    for (const part of parts) {
      const real = this.#isStandIn(part) ? this.#onlyFormOf(part, false) : part;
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

  /** A stand-in's real value, if nothing else could be written in its place. */
  #onlyFormOf(standIn: string, isWhole: boolean): string | undefined {
    const real = this.bindings.realOf(standIn);
    if (real === undefined || this.bindings.isVolatile(standIn) || standIn.startsWith('eyJ'))
      return undefined;
    return isWhole || !/[+/=]/.test(real) ? real : undefined;
  }

  /** A cell that only execution decides may hold anything, but a stand-in takes its real value from there. */
  #sameUnknown(planned: Cell, observed: Cell): boolean {
    if (planned === null || !this.#isStandIn(planned)) return true;
    if (this.bindings.isVolatile(planned)) return observed === null || this.bindings.bind(planned, observed);
    return this.#same(planned, observed);
  }

  #same(planned: Cell, observed: Cell): boolean {
    if (planned === null || observed === null) return planned === observed;
    if (planned === observed && !this.#standIns.mayBeIn(planned)) return true;
    const { mark } = this.bindings;
    const isSame = this.#sameText(planned, observed);
    if (!isSame) this.bindings.undo(mark);
    return isSame;
  }

  #sameText(planned: string, observed: string): boolean {
    const expected = withClaims(planned);
    if (expected === planned && this.#isStandIn(planned)) return this.#sameToken(planned, observed);
    const parts = this.#standIns.split(expected);
    const asDocument = this.hasStandInKey(expected, parts)
      ? sameDocument(planned, observed, this)
      : undefined;
    return asDocument ?? (this.#sameParts(parts, withClaims(observed)) && this.#sameJwts(planned, observed));
  }

  /** Walks the observed text along the planned one's parts. */
  #sameParts(parts: readonly string[], observed: string): boolean {
    let at = 0;
    for (const [index, part] of parts.entries()) {
      const mayDiffer = index % 2 === 1 && (this.#isStandIn(part) || this.#clockTimeOf(part) !== undefined);
      const real = mayDiffer ? this.#counterpart(parts, index, observed, at) : part;
      if (!(mayDiffer ? real !== '' && this.#sameToken(part, real) : observed.startsWith(part, at)))
        return false;
      at += real.length;
    }
    return at === observed.length;
  }

  /** What stands at this place in the observed text, where the planned one has a stand-in or a time. */
  #counterpart(parts: readonly string[], index: number, observed: string, at: number): string {
    const [part, next] = [parts[index]!, parts[index + 1]!];
    const isAnyText = this.bindings.isVolatile(part) || this.bindings.isMadeUp(part) || /\D/.test(part);
    if (!this.#isStandIn(part) || !isAnyText) return tokenAt(observed, at);
    if (index + 2 === parts.length) return observed.slice(at, observed.length - next.length);
    const real = this.bindings.realOf(part);
    const length = real !== undefined && observed.startsWith(real, at) ? real.length : part.length;
    const end = observed.startsWith(next, at + length) ? at + length : observed.indexOf(next, at + 1);
    return observed.slice(at, Math.max(at, end));
  }

  /** Their claims have been compared. Those that have an id must also be one real token wherever they stand. */
  #sameJwts(planned: string, observed: string): boolean {
    const real = jwtsIn(observed);
    return jwtsIn(planned).every(
      (jwt, at) => !this.#isStandIn(jwt) || this.bindings.bind(jwt, real[at] ?? '') || !hasJwtId(jwt),
    );
  }

  #sameToken(planned: string, observed: string): boolean {
    // The value of a volatile column may be an ordinary one, which is found elsewhere by chance.
    if (this.#isStandIn(planned))
      return (
        (planned === observed && this.bindings.isVolatile(planned)) || this.bindings.bind(planned, observed)
      );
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
