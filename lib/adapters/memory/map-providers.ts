import { prototypeChain } from '../../plan/plain-data.js';
import type { Field } from './private-state.js';

type MapMethod = (this: unknown, ...args: unknown[]) => unknown;

/** For each protected map, a function that gives the map which the running code is to use. */
const views = new WeakMap<object, () => unknown>();

/** Stands between a subclass and `Map`, so that calls through `super` pass it too. */
const FORWARDING = Object.create(Map.prototype) as object;
for (const key of Reflect.ownKeys(Map.prototype)) {
  const { value, get } = Object.getOwnPropertyDescriptor(Map.prototype, key) as Partial<
    Record<'value' | 'get', MapMethod>
  >;
  const method = get ?? value;
  if (typeof method !== 'function' || key === 'constructor') continue;
  const forward: MapMethod = function (...args) {
    const view = (views.get(this as object)?.() ?? this) as object;
    const result: unknown =
      view === this
        ? method.apply(this, args)
        : get
          ? Reflect.get(view, key)
          : (Reflect.get(view, key) as MapMethod).apply(view, args);
    return result === view ? this : result;
  };
  Object.defineProperty(FORWARDING, key, get ? { get: forward } : { value: forward, writable: true });
}

/** Gives previews a private copy of the entries of a provider that extends `Map`. `readerOf` protects a field. */
export function protectEntries(map: Map<unknown, unknown>, readerOf: (field: Field) => () => unknown): void {
  const base = prototypeChain(map)[2];
  if (!base) return;
  const entries = new Map(Map.prototype.entries.call(map));
  Map.prototype.clear.call(map);
  if (base !== FORWARDING) Object.setPrototypeOf(base, FORWARDING);
  views.set(map, readerOf({ value: entries }));
}
