import type { IncomingHttpHeaders } from 'node:http';
import { inspect } from 'node:util';
import { currentScope } from '../../../scope/context.js';
import { headerKind } from './header-kinds.js';

/** The reads by one part of the app. Reading every header in turn, as a logger does, asks for none of them by name. */
class Reads {
  readonly #askedFor = new Set<string>();
  #hasReadAll = false;
  /** How many headers have just been read in turn, from the first on. */
  #inTurn = 0;

  constructor(private readonly names: readonly string[]) {}

  note(name: string): void {
    if (name === this.names[this.#inTurn - 1]) return;
    if (name !== this.names[this.#inTurn]) this.#endTurn();
    if (name !== this.names[this.#inTurn]) this.#askedFor.add(name);
    else if (++this.#inTurn === this.names.length) [this.#hasReadAll, this.#inTurn] = [true, 0];
  }

  wasAskedFor(name: string): boolean {
    this.#endTurn();
    return this.#askedFor.has(name);
  }

  wasRead(name: string): boolean {
    return this.#hasReadAll || this.wasAskedFor(name);
  }

  #endTurn(): void {
    for (const name of this.names.slice(0, this.#inTurn)) this.#askedFor.add(name);
    this.#inTurn = 0;
  }
}

/** Notes which of a request's headers the app reads. */
export class HeaderReads {
  readonly #names: string[] = [];
  /** By middleware and guards. */
  readonly ahead = new Reads(this.#names);
  /** By all that runs in the scope: interceptors, pipes and the handler. */
  readonly handler = new Reads(this.#names);

  /** Uses accessors, since a proxy could not be passed to `structuredClone`. */
  watch(headers: IncomingHttpHeaders): void {
    const values = { ...headers };
    for (const name of Object.keys(values)) {
      // A logger may step over these.
      if (headerKind(name) === 'credential') continue;
      this.#names.push(name);
      const get = (): unknown => {
        (currentScope() ? this.handler : this.ahead).note(name);
        return values[name];
      };
      const set = (value: string): void => void (values[name] = value);
      Object.defineProperty(headers, name, { get, set });
    }
    Object.defineProperty(headers, inspect.custom, { value: () => ({ ...headers }) });
  }
}
