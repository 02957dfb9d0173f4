import type { Capture } from '../capture.js';
import { entryOf } from '../multimap.js';
import { plainForm } from '../unknowns/stand-ins.js';
import { isPasswordHash, urlDecoded, UUID } from '../unknowns/tokens.js';

const WHOLE_UUID = new RegExp(`^${UUID}$`, 'i');

const NONE: readonly string[] = [];

/** Each inline call is matched with bindings of its own, and a plan may have 100,000 stand-ins. */
const sets = new WeakMap<readonly string[], ReadonlySet<string>>();

/** The real value that stands where each of a plan's stand-ins stood. */
export class Bindings {
  readonly #real = new Map<string, string>();
  /** The real values of made-up stand-ins. Two of those never become one. */
  readonly #taken = new Set<string>();
  /** The stand-ins in the order that they were bound in. */
  readonly #trail: string[] = [];
  readonly #madeUp: ReadonlySet<string>;
  readonly #volatile: ReadonlySet<string>;

  constructor({ madeUp = NONE, volatile = NONE }: Capture) {
    this.#madeUp = setOf(madeUp);
    this.#volatile = setOf(volatile);
  }

  /** A point that `undo` can go back to. */
  get mark(): number {
    return this.#trail.length;
  }

  /** The stand-ins that have a real value. */
  get standIns(): readonly string[] {
    return this.#trail;
  }

  isMadeUp(standIn: string): boolean {
    return this.#madeUp.has(plainForm(standIn));
  }

  isVolatile(standIn: string): boolean {
    return this.#volatile.size > 0 && this.#volatile.has(plainForm(standIn));
  }

  realOf(standIn: string): string | undefined {
    return this.#real.get(plainForm(standIn));
  }

  /** Binds a stand-in that has no real value yet. Returns whether this is its real value. */
  bind(token: string, observed: string): boolean {
    const standIn = plainForm(token);
    const bound = this.#real.get(standIn);
    if (bound !== undefined) return bound === observed || plainForm(bound) === plainForm(observed);
    const real = urlDecoded(observed);
    if (this.#madeUp.has(standIn) && !standIn.startsWith('eyJ')) {
      if (this.#taken.has(real) || !isSameKind(standIn, real)) return false;
      this.#taken.add(real);
    }
    this.#real.set(standIn, real);
    this.#trail.push(standIn);
    return true;
  }

  undo(mark: number): void {
    for (const standIn of this.#trail.splice(mark)) {
      if (this.#madeUp.has(standIn)) this.#taken.delete(this.#real.get(standIn)!);
      this.#real.delete(standIn);
    }
  }
}

function setOf(standIns: readonly string[]): ReadonlySet<string> {
  return entryOf(sets, standIns, () => new Set(standIns.map(plainForm)));
}

/** Whether the code that made one token could have made the other. Some generators' tokens vary in length. */
function isSameKind(planned: string, real: string): boolean {
  if (planned[0] === '$') return isPasswordHash(real);
  if (WHOLE_UUID.test(planned)) return WHOLE_UUID.test(real);
  return Math.abs(planned.length - real.length) <= 4 && /^[\w+/=-]+$/.test(real);
}
