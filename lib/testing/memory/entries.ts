import { types } from 'node:util';
import type { Change } from './changes.js';

export function isScalar(value: unknown): value is string | number {
  return typeof value === 'string' || typeof value === 'number';
}

/** Whether a change left a number or a text where the harness can replace it: in a Map or a property. */
export function isReplaceable({ holder, key, after }: Change): boolean {
  if (!isScalar(after)) return false;
  if (types.isMap(holder)) return Map.prototype.get.call(holder, key) === after;
  return isScalar(key) && Reflect.getOwnPropertyDescriptor(holder, key)?.value === after;
}

/** Runs `preview` with another value in each replaceable entry, or none for `undefined`. Then puts the right ones back. */
export async function withEntries<T>(
  changes: readonly Change[],
  replace: (value: string | number) => unknown,
  preview: () => Promise<T>,
): Promise<T> {
  const replaced = changes.filter(isReplaceable);
  for (const change of replaced) write(change, replace(change.after as string | number));
  return preview().finally(() => replaced.forEach((change) => write(change, change.after)));
}

function write({ holder, key }: Change, value: unknown): void {
  if (types.isMap(holder)) {
    if (value === undefined) holder.delete(key);
    else holder.set(key, value);
  } else if (value === undefined) Reflect.deleteProperty(holder, key as string);
  else Reflect.set(holder, key as string, value);
}
