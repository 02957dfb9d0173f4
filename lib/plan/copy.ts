import { types } from 'node:util';
import { isPlain, prototypesOf, tagOf } from './plain-data.js';

/**
 * Returns a function that makes deep copies and keeps classes. An object that two values share is copied once.
 * @param isCopied Asked of each instance of a class.
 * @param leftAs What stands in the copy for an object or a function that is not copied. By default, itself.
 */
export function copier(
  isCopied: (instance: object) => boolean = () => true,
  leftAs: (original: object) => unknown = (original) => original,
): <T>(value: T) => T {
  const copies = new Map<object, unknown>();
  // The contents are filled in by a loop, since a linked list would overflow the stack.
  const unfilled: [original: object, clone: object][] = [];
  const copyOf = (value: unknown): unknown => {
    if (typeof value === 'function') return leftAs(value);
    if (typeof value !== 'object' || value === null) return value;
    if (copies.has(value)) return copies.get(value);
    if (isConstant(value)) return value;
    const clone = emptyCopyOf(value, isCopied);
    if (!clone) return leftAs(value);
    copies.set(value, clone);
    unfilled.push([value, clone]);
    return clone;
  };
  return <T>(value: T): T => {
    const clone = copyOf(value) as T;
    for (let next; (next = unfilled.pop());) fill(...next, copyOf);
    return clone;
  };
}

function emptyCopyOf(value: object, isCopied: (instance: object) => boolean): object | undefined {
  if (types.isProxy(value)) return undefined;
  const tag = tagOf(value);
  if (tag === 'Date') return new Date(value as Date);
  if (prototypesOf(value).length > 0 && !isCopied(value)) return undefined;
  const prototype = Object.getPrototypeOf(value) as object | null;
  if (tag === 'Object') return Object.create(prototype) as object;
  const empty = Array.isArray(value)
    ? []
    : types.isMap(value)
      ? new Map()
      : types.isSet(value)
        ? new Set()
        : undefined;
  return empty && (Object.setPrototypeOf(empty, prototype) as object);
}

function fill(original: object, clone: object, copyOf: (value: unknown) => unknown): void {
  if (Array.isArray(original))
    return original.forEach((item, at) => ((clone as unknown[])[at] = copyOf(item)));
  if (types.isMap(original) || types.isSet(original))
    fillCollection(original, clone as typeof original, copyOf);
  for (const key of Reflect.ownKeys(original)) {
    const descriptor = Object.getOwnPropertyDescriptor(original, key)!;
    if ('value' in descriptor) descriptor.value = copyOf(descriptor.value);
    Object.defineProperty(clone, key, descriptor);
  }
}

/** A key that is an object is copied too. The copy then answers to the original key as well, which code may still hold. */
function fillCollection(
  original: Map<unknown, unknown> | Set<unknown>,
  clone: Map<unknown, unknown> | Set<unknown>,
  copyOf: (value: unknown) => unknown,
): void {
  const { prototype } = types.isMap(original) ? Map : Set;
  const put = Reflect.get(prototype, types.isMap(original) ? 'set' : 'add') as (
    key: unknown,
    value: unknown,
  ) => void;
  const ownKeys = new Map<unknown, unknown>();
  Reflect.apply(Reflect.get(prototype, 'forEach') as () => void, original, [
    (value: unknown, key: unknown) => {
      const own = copyOf(key);
      if (typeof own === 'object' && own !== key) ownKeys.set(key, own);
      put.call(clone, own, copyOf(value));
    },
  ]);
  for (const name of ownKeys.size > 0 ? ['has', 'get', 'set', 'add', 'delete'] : []) {
    const method = Reflect.get(clone, name) as ((...args: unknown[]) => unknown) | undefined;
    const value = (key: unknown, ...rest: unknown[]): unknown =>
      method!.call(clone, ownKeys.get(key) ?? key, ...rest);
    if (method) Object.defineProperty(clone, name, { value, configurable: true, writable: true });
  }
}

/** A frozen object of simple values needs no copy, and code may compare it by identity. */
function isConstant(value: object): boolean {
  return (
    !types.isProxy(value) &&
    Object.isFrozen(value) &&
    isPlain(value) &&
    Object.values(value).every((item) => Object(item) !== item)
  );
}
