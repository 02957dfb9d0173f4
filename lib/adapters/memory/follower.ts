import { types } from 'node:util';
import { isPlain } from '../../plan/plain-data.js';

/** A collection with more entries is not followed. */
const MOST_FOLLOWED = 100;

interface Entries {
  has(key: unknown): boolean;
  get(key: unknown): unknown;
  set(key: unknown, value: unknown): unknown;
  delete(key: unknown): unknown;
}

/**
 * A handler may wait until another request has taken its key out of a collection of locks. This returns a function that
 * passes such removals, and each new promise under a key, on to a preview's copy. Undefined if there is nothing to follow.
 */
export function follower(
  original: object,
  copy: object,
  copyOf: (value: unknown) => unknown,
): (() => void) | undefined {
  const isCollection = types.isMap(original) || types.isSet(original);
  if (isCollection ? original.size > MOST_FOLLOWED : !isPlain(original)) return undefined;
  const [real, own] = [entriesOf(original), entriesOf(copy)];
  const keys = isCollection ? [...original.keys()] : Object.keys(original);
  if (keys.length === 0 || keys.length > MOST_FOLLOWED) return undefined;
  const followed = new Map(keys.map((key) => [key, real.get(key)]));
  return () => {
    for (const [key, then] of followed) {
      const now = real.get(key);
      if (real.has(key) && (now === then || !types.isPromise(then))) continue;
      // An entry that the preview has written is its own.
      const isUntouched = Object.is(own.get(key), copyOf(then));
      if (isUntouched && real.has(key)) own.set(key, copyOf(followed.set(key, now).get(key)));
      else if (followed.delete(key) && isUntouched) own.delete(key);
    }
  };
}

function entriesOf(collection: object): Entries {
  if (types.isMap(collection)) return collection;
  if (types.isSet(collection))
    return {
      has: (key) => collection.has(key),
      get: () => true,
      set: () => {},
      delete: (key) => collection.delete(key),
    };
  return {
    has: (key) => Object.hasOwn(collection, key as string),
    get: (key): unknown => Object.getOwnPropertyDescriptor(collection, key as string)?.value,
    set: (key, value) => Reflect.set(collection, key as string, value),
    delete: (key) => Reflect.deleteProperty(collection, key as string),
  };
}
