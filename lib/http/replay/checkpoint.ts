import { Stream } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import { copier } from '../../plan/copy.js';

/**
 * Returns a function that puts these objects' properties back as they are now. Plain data and entities are replaced by
 * copies if they have changed, and are never changed in place, since another request may share them.
 */
export function checkpoint(holders: readonly object[], isEntity: (instance: object) => boolean): () => void {
  const copy = copier(isEntity);
  const saved = holders.map(
    (holder) => new Map(keysOf(holder).map((key) => [key, copy(Reflect.get(holder, key))])),
  );
  return () => {
    const copyAgain = copier(isEntity);
    holders.forEach((holder, at) => {
      for (const key of keysOf(holder)) if (!saved[at]!.has(key)) Reflect.deleteProperty(holder, key);
      for (const [key, value] of saved[at]!)
        if (!isDeepStrictEqual(Reflect.get(holder, key), value)) Reflect.set(holder, key, copyAgain(value));
    });
  };
}

/** Node keeps a stream's own state under names that start with an underscore. */
function keysOf(holder: object): (string | symbol)[] {
  return Reflect.ownKeys(holder).filter(
    (key) =>
      Object.getOwnPropertyDescriptor(holder, key)!.writable &&
      !(holder instanceof Stream && String(key).startsWith('_')),
  );
}
