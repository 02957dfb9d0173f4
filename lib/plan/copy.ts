import { prototypesOf, tagOf } from './plain-data.js';

/** Makes deep copies that keep classes. What two values share, their copies share. */
export function copier(isCopied: (instance: object) => boolean = () => true): <T>(value: T) => T {
  const copies = new Map<unknown, unknown>();
  const remember = <Twin>(value: unknown, twin: Twin): Twin => {
    copies.set(value, twin);
    return twin;
  };
  const copy = (value: unknown): unknown => {
    if (typeof value !== 'object' || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    const tag = tagOf(value);
    if (tag === 'Date') return remember(value, new Date(value as Date));
    if (tag === 'Set') return remember(value, new Set(value as Set<unknown>));
    if (tag === 'Map') {
      const map = remember(value, new Map<unknown, unknown>());
      for (const [key, item] of value as Map<unknown, unknown>) map.set(key, copy(item));
      return map;
    }
    if (tag !== 'Array' && (tag !== 'Object' || (prototypesOf(value).length > 0 && !isCopied(value))))
      return value;
    const twin = remember(
      value,
      tag === 'Array' ? [] : (Object.create(Object.getPrototypeOf(value) as object | null) as object),
    );
    for (const [key, item] of Object.entries(value))
      Object.defineProperty(twin, key, {
        value: copy(item),
        enumerable: true,
        writable: true,
        configurable: true,
      });
    return twin;
  };
  return copy as <T>(value: T) => T;
}
