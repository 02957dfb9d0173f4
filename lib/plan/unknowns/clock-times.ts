import { snakeCase } from '../column-names.js';
import { keyBefore, mayHoldTime, timesIn, withClaims } from './tokens.js';

const TIME_NAME =
  /(^|_)(at|ts|ms|millis|time|timestamp|date|datetime|epoch|unix|exp|iat|nbf|expires?|expiry|expiration|deadline|until|since|created|updated|modified|issued|ttl)(_|$)|^(t|due|start|end|now|when|not_(before|after))$/;

/** How long before the run a middleware may have looked at the clock. */
const LEAD = 60_000;

const DAY = 86_400_000;

/**
 * Finds the times in a preview that came from a clock, which alone may be later in the execution. A time that the
 * handler read or was given is exact. A bare number counts only if it has a time's name, or is the present time.
 */
export class ClockTimes {
  readonly #fromClock = new Set<number>();
  readonly #known = new Set<number>();
  /** A known instant for each time of day, in milliseconds. */
  readonly #knownByTimeOfDay = new Map<number, number>();
  /** Texts that the handler has read or been given. Most runs never need them searched. */
  readonly #unsearched: (string | (() => string))[] = [];

  constructor(private startedAt: number) {}

  /** In milliseconds since 1970. */
  get instants(): number[] {
    return [...this.#fromClock];
  }

  noteRequest(text: string, receivedAt = this.startedAt): void {
    this.startedAt = receivedAt;
    this.noteKnown(text);
  }

  noteKnown(text: string | (() => string)): void {
    if (typeof text === 'function' || mayHoldTime(text)) this.#unsearched.push(text);
  }

  /** For a value that the database computed from its own clock. */
  noteClock(text: string): void {
    for (const { instant } of this.#timesIn(text)) this.#fromClock.add(instant);
  }

  /** For a value that the handler sent, under the name of its column if it has one. `among` narrows what counts. */
  noteSent(text: string, name = '', among?: ReadonlySet<number>): void {
    if (!mayHoldTime(text)) return;
    const claims = withClaims(text);
    for (const { instant, isBare, index } of this.#timesIn(claims)) {
      if (this.#fromClock.has(instant) || (among?.has(instant) === false && !this.#isDuringRun(instant)))
        continue;
      const key = isBare ? (keyBefore(claims, index) ?? name) : '';
      const isTime = !isBare || TIME_NAME.test(snakeCase(key));
      const isClock =
        this.#isKnown(instant) || this.#isDaysFromKnown(instant)
          ? isTime && this.#isDuringRun(instant)
          : isTime || (instant >= this.startedAt - LEAD && instant <= Date.now() + 1000);
      if (isClock) this.#fromClock.add(instant);
    }
  }

  /** The instants in these texts that may have come from a clock. */
  candidatesIn(texts: readonly unknown[]): Set<number> {
    const candidates = new Set<number>();
    for (const text of texts) {
      if (typeof text !== 'string' || !mayHoldTime(text)) continue;
      for (const { instant } of this.#timesIn(withClaims(text))) {
        if (this.#fromClock.has(instant) || !this.#isKnown(instant) || this.#isDuringRun(instant))
          candidates.add(instant);
      }
    }
    return candidates;
  }

  /** A clock that is cut to the second can give the very value of a row that was stored a moment ago. */
  #isDuringRun(instant: number): boolean {
    const start = instant % 1000 === 0 ? this.startedAt - 999 : this.startedAt;
    return instant >= start && instant <= Date.now();
  }

  /**
   * Whether this is a known time plus whole days, as a due date is, and could not be the present time plus whole days.
   * Call it after `#isKnown`.
   */
  #isDaysFromKnown(instant: number): boolean {
    const known = this.#knownByTimeOfDay.get(instant % DAY);
    const today = instant - Math.round((instant - this.startedAt) / DAY) * DAY;
    return known !== undefined && !this.#fromClock.has(known) && !this.#isDuringRun(today);
  }

  #isKnown(instant: number): boolean {
    for (const text of this.#unsearched.splice(0)) {
      for (const time of this.#timesIn(withClaims(typeof text === 'string' ? text : text()))) {
        this.#known.add(time.instant);
        this.#knownByTimeOfDay.set(time.instant % DAY, time.instant);
      }
    }
    return this.#known.has(instant);
  }

  #timesIn(text: string): ReturnType<typeof timesIn> {
    return mayHoldTime(text) ? timesIn(text, this.startedAt) : [];
  }
}
