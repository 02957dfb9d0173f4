import { isRecord } from '../plan/json.js';
import { entryOf } from '../plan/multimap.js';
import { prototypeChain } from '../plan/plain-data.js';
import { unwrapped } from '../plan/proxy-target.js';
import { currentContext } from '../scope/context.js';
import type { Scope } from '../scope/scope.js';
import { defines, type Adapter } from './adapter.js';
import { CacheSession, type Entry, type Stored } from './cache-session.js';
import { patch } from './patch.js';

type Method = (this: object, ...args: unknown[]) => Promise<unknown>;
type Call = (...args: unknown[]) => Promise<unknown>;

const sessions = new WeakMap<Scope, Map<object, CacheSession>>();
const adaptedKeyvs = new WeakSet<object>();

/** True while `wrap` hands its value to the stores. Filling a cache is no change that a caller could learn from. */
let isFilling = false;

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
    if (!isManager) adaptedKeyvs.add(target);
    for (const name of ['get', 'mget', 'getMany', 'getRaw', 'getManyRaw', 'has', 'hasMany', 'ttl']) {
      intercept(target, name, async (session, call, [keys, options]) => {
        const own = [keys as string].flat().map((key) => session.lookUp(key));
        const stored =
          own.length > 0 && own.every(Boolean) ? [] : await session.read(() => call(keys, options));
        if (!own.some(Boolean)) return stored;
        const replies = await Promise.all(
          own.map(async (entry, at) =>
            entry ? replyOf(name, await entry, options) : (stored as unknown[])[at],
          ),
        );
        return Array.isArray(keys) ? replies : replies[0];
      });
    }
    intercept(target, 'set', async (session, call, [key, value, ttl], scope) => {
      const entry = { key: key as string, value, ttl };
      await store(scope, session.set([entry]), ([kept]) => call(key, kept!.value, ttl));
      return isManager ? value : true;
    });
    for (const name of ['mset', 'setMany']) {
      intercept(target, name, async (session, call, [entries, ...rest], scope) => {
        await store(scope, session.set(entries as Entry[]), (kept) => call(kept, ...rest));
        return isManager ? entries : (entries as Entry[]).map(() => true);
      });
    }
    for (const name of ['del', 'mdel', 'delete', 'deleteMany', 'clear', 'reset']) {
      intercept(target, name, async (session, call, given, scope) => {
        const args = session.copy(given);
        session.remove(name === 'clear' || name === 'reset' ? 'all' : (args.flat() as string[]));
        scope.withhold(() => call(...args));
        return true;
      });
    }
    // The real `wrap` would hand the run's value to other requests that are waiting for the same key.
    intercept(target, 'wrap', async (_session, _call, [key, produce, options]) => {
      const manager = target as Record<'get' | 'set', Call> & { ttl?: Call };
      const { ttl, raw } = isRecord(options) ? options : { ttl: options, raw: false };
      let value = await manager.get(key);
      if (value === undefined || value === null) {
        value = await (produce as () => unknown)();
        const lifetime = typeof ttl === 'function' ? (ttl(value) as unknown) : ttl;
        await fill(() => manager.set(key, value, lifetime));
      }
      return raw ? { value, expires: await manager.ttl?.(key) } : value;
    });
  },
};

function fill(set: () => Promise<unknown>): Promise<unknown> {
  isFilling = true;
  try {
    return set();
  } finally {
    isFilling = false;
  }
}

/** Writes entries after the commit. If the store cannot take them, the caller gets the error and nothing is written. */
function store(scope: Scope, kept: Promise<Entry[]>, write: (entries: Entry[]) => unknown): Promise<unknown> {
  const step = (): Promise<unknown> => kept.then(write, () => undefined);
  if (isFilling) scope.afterCommit.push(step);
  else scope.withhold(step);
  return kept;
}

function replyOf(method: string, stored: Stored | undefined, options: unknown): unknown {
  if (method.startsWith('has')) return stored !== undefined;
  if (method === 'ttl') return stored?.expires;
  return method.endsWith('Raw') || (isRecord(options) && options.raw) ? stored : stored?.value;
}

/**
 * Whether a manager only passes its calls to stores that are adapted themselves. Then they answer, since each has its
 * own way to keep a value, and only the manager's own code knows its default time to live.
 */
function hasAdaptedStores({ stores }: Readonly<{ stores?: unknown }>): boolean {
  return (
    Array.isArray(stores) &&
    stores.every((keyv: object) => [...prototypeChain(keyv)].some((prototype) => adaptedKeyvs.has(prototype)))
  );
}

function intercept(
  target: object,
  name: string,
  answer: (session: CacheSession, call: Call, args: unknown[], scope: Scope) => Promise<unknown>,
): void {
  if (!defines(target, name)) return;
  const isManager = defines(target, 'wrap');
  patch<Method>(target, name, function (original, ...args) {
    const { scope, outbound } = currentContext() ?? {};
    const call: Call = (...given) => original.apply(this, given);
    if (!scope || outbound === 'inline') return call(...args);
    if (scope.closed) return scope.late('A use of the cache', () => call(...args));
    if (isManager && name !== 'wrap' && hasAdaptedStores(target)) return call(...args);
    const byCache = entryOf(sessions, scope, () => new Map<object, CacheSession>());
    const create = (): CacheSession => new CacheSession(scope, isManager ? undefined : this);
    return answer(entryOf(byCache, isManager ? target : unwrapped(this), create), call, args, scope);
  });
}
