import { types } from 'node:util';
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
  const copies = new Map<object, unknown>();
  // The contents are filled in by a loop, since a linked list would overflow the stack.
  const unfilled: [original: object, clone: object][] = [];
  const copyOf = (value: unknown): unknown => {
    if (typeof value === 'function') return leftAs(value);
    if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value;
    if (copies.has(value)) return copies.get(value);
    const clone = emptyCopyOf(value, isCopied);
    if (!clone) return leftAs(value);
    copies.set(value, clone);
    unfilled.push([value, clone]);
    return clone;
  };
  const keep = (key: unknown): unknown => (Object(key) === key ? leftAs(key as object) : key);
  return <T>(value: T): T => {
    const clone = copyOf(value) as T;
    for (let next; (next = unfilled.pop());) fill(...next, copyOf, keep);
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

/** A map's keys and a set's members are not copied, since they are looked up by identity. */
function fill(
  original: object,
  clone: object,
  copyOf: (value: unknown) => unknown,
  keep: typeof copyOf,
): void {
  if (Array.isArray(original))
    return original.forEach((item, at) => ((clone as unknown[])[at] = copyOf(item)));
  if (types.isMap(original))
    Map.prototype.forEach.call(original, (item, key) =>
      Map.prototype.set.call(clone, keep(key), copyOf(item)),
    );
  if (types.isSet(original))
    Set.prototype.forEach.call(original, (member) => Set.prototype.add.call(clone, keep(member)));
  for (const key of Reflect.ownKeys(original)) {
    const descriptor = Object.getOwnPropertyDescriptor(original, key)!;
    if ('value' in descriptor) descriptor.value = copyOf(descriptor.value);
    Object.defineProperty(clone, key, descriptor);
  }
}
