import { isRecord, searchableText } from '../plan/json.js';
import { entryOf } from '../plan/multimap.js';
import { currentContext, outsideScope } from '../scope/context.js';
import { dataCopier } from '../scope/copyable.js';
import type { Scope } from '../scope/scope.js';
import { defines, type Adapter } from './adapter.js';
import { patch } from './patch.js';

type Method = (this: object, ...args: unknown[]) => Promise<unknown>;
type Entry = Readonly<{ key: string; value: unknown }>;

const ASSUMPTION = 'What was read from the cache is not checked again.';

/** What one run has written to one cache. A deleted key has the value `undefined`. */
class CacheSession {
  readonly #written = new Map<string, unknown>();
  #cleared = false;

  constructor(private readonly scope: Scope) {}

  knows(key: string): boolean {
    return this.#cleared || this.#written.has(key);
  }

  valueOf(key: string): unknown {
    return this.copy(this.#written.get(key));
  }

  /** A store in memory gives the very object that it holds, which the run might change. */
  copy<T>(value: T): T {
    return dataCopier(this.scope.app)(value);
  }

  async read(ask: () => Promise<unknown>): Promise<unknown> {
    const { scope } = this;
    scope.findings.assume('cache', ASSUMPTION);
    const value = await scope.track(() => outsideScope(ask));
    scope.transaction.times.noteKnown(() => searchableText(value));
    return this.copy(value);
  }

  note(entries: readonly Entry[] | 'all'): void {
    if (entries !== 'all') return entries.forEach(({ key, value }) => this.#written.set(key, value));
    this.#written.clear();
    this.#cleared = true;
  }
}

const sessions = new WeakMap<Scope, Map<object, CacheSession>>();

const removals = (keys: unknown): Entry[] =>
  [keys as string].flat().map((key) => ({ key, value: undefined }));

/** For each method that writes: the entries that it leaves. */
const WRITES: Readonly<Record<string, (...args: unknown[]) => readonly Entry[] | 'all'>> = {
  set: (key, value) => [{ key: key as string, value }],
  mset: (entries) => entries as Entry[],
  setMany: (entries) => entries as Entry[],
  del: removals,
  mdel: removals,
  delete: removals,
  deleteMany: removals,
  clear: () => 'all',
  reset: () => 'all',
};

/**
 * `CACHE_MANAGER` with any store, and Keyv. Reads pass, and see the run's own writes, which are made after the commit.
 * None of it is in the plan, so a hit in one run and a miss in the other is no divergence.
 */
export const cache: Adapter = {
  recognizes: (candidate) =>
    defines(candidate, 'get', 'set', 'del', 'wrap') ||
    defines(candidate, 'get', 'set', 'delete', 'getMany', 'serializeData'),

  install(target) {
    const isManager = defines(target, 'wrap');
    for (const name of ['get', 'mget', 'getMany', 'has', 'ttl']) {
      intercept(target, name, async (session, call, [keys, options]) => {
        const list = [keys as string].flat();
        const own = list.map((key) => session.knows(key) && { value: session.valueOf(key) });
        const stored =
          own.length > 0 && own.every(Boolean) ? [] : await session.read(() => call(keys, options));
        if (!own.some(Boolean)) return stored;
        const replies = own.map((entry, at) =>
          entry ? replyOf(name, entry.value, options) : (stored as unknown[])[at],
        );
        return Array.isArray(keys) ? replies : replies[0];
      });
    }
    for (const [name, entriesOf] of Object.entries(WRITES)) {
      intercept(target, name, async (session, call, given, scope) => {
        const args = session.copy(given);
        session.note(entriesOf(...args));
        scope.withhold(() => call(...args));
        return isManager && name.endsWith('set') && name !== 'reset' ? given[name === 'set' ? 1 : 0] : true;
      });
    }
    // The real `wrap` would hand the run's value to other requests that are waiting for the same key.
    intercept(target, 'wrap', async (session, _call, [key, produce, options], scope) => {
      const { get, set } = target as Record<'get' | 'set', Method>;
      const { ttl, raw } = isRecord(options) ? options : { ttl: options, raw: false };
      let value = await get.call(target, key);
      if (value === undefined || value === null) {
        value = await (produce as () => unknown)();
        const [kept, lifetime] = [
          session.copy(value),
          typeof ttl === 'function' ? (ttl(value) as unknown) : ttl,
        ];
        session.note([{ key: key as string, value: kept }]);
        scope.afterCommit.push(() => set.call(target, key, kept, lifetime));
      }
      return raw ? { value } : value;
    });
  },
};

function replyOf(method: string, value: unknown, options: unknown): unknown {
  if (method === 'has') return value !== undefined;
  if (method === 'ttl' || value === undefined) return undefined;
  return isRecord(options) && options.raw ? { value } : value;
}

function intercept(
  target: object,
  name: string,
  answer: (
    session: CacheSession,
    call: (...args: unknown[]) => Promise<unknown>,
    args: unknown[],
    scope: Scope,
  ) => Promise<unknown>,
): void {
  if (!defines(target, name)) return;
  patch<Method>(target, name, function (original, ...args) {
    const { scope, outbound } = currentContext() ?? {};
    const call = (...given: unknown[]): Promise<unknown> => original.apply(this, given);
    if (!scope || outbound === 'inline') return call(...args);
    if (scope.closed) return scope.late('A use of the cache', () => call(...args));
    const byCache = entryOf(sessions, scope, () => new Map<object, CacheSession>());
    return answer(
      entryOf(byCache, defines(target, 'wrap') ? target : this, () => new CacheSession(scope)),
      call,
      args,
      scope,
    );
  });
}
