import { Blocker } from '../plan/issue.js';
import type { Json } from '../plan/json.js';
import { isDeeper, MAX_DEPTH } from '../plan/nesting.js';
import { decode, encode } from '../plan/plain-data.js';

/** Values that a preview computes and its execution reuses. Both runs get them as plain data. */
export class StableValues {
  readonly #values: Map<string, Json>;
  readonly #producing = new Map<string, Promise<unknown>>();

  constructor(private readonly replayed?: Readonly<Record<string, Json>>) {
    this.#values = new Map(Object.entries(replayed ?? {}));
  }

  get entries(): Record<string, Json> {
    return Object.fromEntries(this.#values);
  }

  get(key: string, produce: () => unknown): unknown {
    if (this.#values.has(key)) return this.#read(key);
    if (this.replayed) {
      const repair =
        'Build the key from the request or from stored rows, not from generated ids or the clock.';
      const message = 'Execution asked for a stable value that the preview did not compute.';
      throw new Blocker('stable_value_missing', message, repair);
    }
    if (this.#producing.has(key)) return this.#producing.get(key);
    const keep = (value: unknown, promised: boolean): unknown => {
      if (isDeeper(value, MAX_DEPTH)) throw tooDeep();
      this.#values.set(key, encode({ value, promised }));
      return this.#read(key);
    };
    const produced = produce();
    if (!isThenable(produced)) return keep(produced, false);
    const producing = Promise.resolve(produced).then((value) => keep(value, true));
    this.#producing.set(key, producing);
    return producing;
  }

  #read(key: string): unknown {
    const { value, promised } = decode(this.#values.get(key)!) as { value: unknown; promised: boolean };
    return promised ? Promise.resolve(value) : value;
  }
}

function tooDeep(): Blocker {
  const message = `A stable value is nested more than ${MAX_DEPTH} levels deep.`;
  return new Blocker('limit_exceeded', message, 'Flatten the value, or keep it as a string.');
}

function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | undefined)?.then === 'function';
}
