import type { Row } from '../plan/table.js';
import { isRandomUuid } from '../plan/tokens.js';

/** Tells UUIDs that the app made up from those that it had read, by which way each first crossed the wire. */
export class UuidOrigins {
  readonly #madeUp = new Map<string, boolean>();

  sent(values: readonly unknown[]): void {
    this.#note(values, true);
  }

  received(rows: readonly Row[]): void {
    for (const row of rows) this.#note(row, false);
  }

  isMadeUp(uuid: string): boolean {
    return this.#madeUp.get(uuid) === true;
  }

  #note(values: readonly unknown[], madeUp: boolean): void {
    for (const value of values) {
      if (typeof value === 'string' && !this.#madeUp.has(value) && isRandomUuid(value))
        this.#madeUp.set(value, madeUp);
    }
  }
}
