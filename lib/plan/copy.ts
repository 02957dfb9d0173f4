import { prototypesOf, tagOf } from './plain-data.js';

/**
 * Returns a function that makes deep copies and keeps classes. An object that two values share is copied once.
 * @param isCopied Asked of each instance of a class.
 * @param leftAs What stands in the copy for an object or a function that is not copied. By default, itself.
 */
export function copier(
  isCopied: (instance: object) => boolean = () => true,
  leftAs: (original: object) => unknown = (original) => original,
): <T>(value: T) => T {
  const copies = new Map<unknown, unknown>();
  const remember = <Clone>(value: unknown, clone: Clone): Clone => {
    copies.set(value, clone);
    return clone;
  };
  const copy = (value: unknown): unknown => {
    if (typeof value === 'function') return leftAs(value);
    if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value;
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
      return leftAs(value);
    const prototype = Object.getPrototypeOf(value) as object | null;
    const clone = remember(value, tag === 'Array' ? [] : (Object.create(prototype) as object));
    for (const [key, item] of Object.entries(value)) {
      const descriptor = { value: copy(item), enumerable: true, writable: true, configurable: true };
      Object.defineProperty(clone, key, descriptor);
    }
    return clone;
  };
  return copy as <T>(value: T) => T;
}

/** Whether an instance only holds values: its classes have no methods, or only those that describe it. */
export function isData(instance: object): boolean {
  return prototypesOf(instance).every((prototype) =>
    Object.entries(Object.getOwnPropertyDescriptors(prototype)).every(
      ([name, { value }]) =>
        typeof value !== 'function' || /^(constructor|toJSON|toString|valueOf)$/.test(name),
    ),
  );
}
