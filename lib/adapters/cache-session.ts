import { types } from 'node:util';
import { searchableText } from '../plan/json.js';
import { outsideScope } from '../scope/context.js';
import { dataCopier } from '../scope/copyable.js';
import type { Scope } from '../scope/scope.js';

export type Entry = Readonly<{ key: string; value: unknown; ttl?: unknown }>;

/** A value as Keyv keeps it, with the time at which it expires. */
export type Stored = Readonly<{ value: unknown; expires?: number | undefined }>;

interface Keyv {
  readonly ttl?: number;
  readonly store?: unknown;
  serializeData(data: Stored): Promise<unknown>;
  deserializeData(data: string): Promise<Stored>;
}

/** Gives what a read of the store would. */
type Load = () => Promise<Stored | undefined>;

const ASSUMPTION = 'What was read from the cache is not checked again.';
const MISSING: Load = () => Promise.resolve(undefined);

/** What one run has written to one cache. */
export class CacheSession {
  readonly #written = new Map<string, Load>();
  readonly #keyv: Keyv | undefined;
  #cleared = false;

  /** @param keyv Undefined for a manager whose stores are of another kind. Its values are copied. */
  constructor(
    private readonly scope: Scope,
    keyv: object | undefined,
  ) {
    this.#keyv = keyv as Keyv | undefined;
  }

  /** What the run's own writes have left under a key. There is no promise if they have not touched it. */
  lookUp(key: string): Promise<Stored | undefined> | undefined {
    return this.#loadOf(key)?.().then((stored) =>
      Date.now() > (stored?.expires ?? Infinity) ? undefined : stored,
    );
  }

  /** A store in memory gives the very object that it holds, which the run might change. */
  copy<T>(value: T): T {
    return dataCopier(this.scope.app)(value);
  }

  async read(ask: () => Promise<unknown>): Promise<unknown> {
    const { scope } = this;
    scope.findings.assume('cache', ASSUMPTION);
    const value = await scope.track(() => outsideScope(ask));
    scope.transaction.noteKnown(() => searchableText(value));
    return this.copy(value);
  }

  /** Notes entries at once, and gives them as they must be written after the commit. */
  set(entries: readonly Entry[]): Promise<Entry[]> {
    return Promise.all(entries.map((entry) => this.#set({ ...entry })));
  }

  remove(keys: readonly string[] | 'all'): void {
    if (keys !== 'all') return keys.forEach((key) => this.#written.set(key, MISSING));
    this.#written.clear();
    this.#cleared = true;
  }

  #loadOf(key: string): Load | undefined {
    return this.#written.get(key) ?? (this.#cleared ? MISSING : undefined);
  }

  async #set(entry: Entry): Promise<Entry> {
    const [keyv, { key }, before] = [this.#keyv, entry, this.#written.get(entry.key)];
    const ttl = entry.ttl ?? keyv?.ttl;
    const expires = typeof ttl === 'number' && ttl !== 0 ? Date.now() + ttl : undefined;
    const stored = { value: keyv ? entry.value : this.copy(entry.value), expires };
    // A store that serialises takes the value as it is now. One that does not keeps the very object.
    const serialized = keyv?.serializeData(stored);
    const load = async (): Promise<Stored> => {
      const data = await serialized;
      if (typeof data === 'string') return keyv!.deserializeData(data);
      // A map gives that object back. Other stores in memory may give a clone.
      return types.isMap(keyv?.store) ? stored : this.copy(stored);
    };
    this.#written.set(key, load);
    try {
      return { ...entry, value: (typeof (await serialized) === 'string' ? await load() : stored).value };
    } catch (error) {
      if (this.#written.get(key) !== load) throw error;
      if (before) this.#written.set(key, before);
      else this.#written.delete(key);
      throw error;
    }
  }
}
