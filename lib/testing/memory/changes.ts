import { types } from 'node:util';
import { override } from '../override.js';
import type { Snapshot } from './app-memory.js';
import { briefly, describePlace, type Place } from './place.js';

/** A variable, field or entry that was written. What is absent is `undefined`. */
export interface Change {
  readonly holder: object;
  readonly key: unknown;
  readonly place: Place;
  readonly before: unknown;
  readonly after: unknown;
}

const MOST_SHOWN = 3;

/** An object that only one snapshot has shows as a change to the slot that refers to it. */
export function changesBetween(earlier: Snapshot, later: Snapshot): Change[] {
  const changes: Change[] = [];
  for (const [holder, { slots, placeOf }] of later) {
    const old = earlier.get(holder)?.slots;
    if (!old || old === slots) continue;
    const compare = (_value: unknown, key: unknown): void => {
      const [before, after] = [old.get(key), slots.get(key)];
      if (!Object.is(before, after)) changes.push({ holder, key, place: placeOf(key), before, after });
    };
    slots.forEach(compare);
    old.forEach((value, key) => slots.has(key) || compare(value, key));
  }
  return changes;
}

/** Joins the successive changes to each slot, and drops those that were undone. */
export function netChanges(changes: readonly Change[]): Change[] {
  const byHolder = new Map<object, Map<unknown, Change>>();
  for (const change of changes) {
    const slots = byHolder.get(change.holder) ?? new Map<unknown, Change>();
    const { before } = slots.get(change.key) ?? change;
    byHolder.set(change.holder, slots.set(change.key, { ...change, before }));
  }
  const joined = [...byHolder.values()].flatMap((slots) => [...slots.values()]);
  return joined.filter(({ before, after }) => !Object.is(before, after));
}

/** One line for each of the first few places. */
export function describeChanges(changes: readonly Change[]): string {
  const lines = new Map<string, string>();
  for (const { place, before, after } of changes) {
    const [was, is] = [briefly(before), briefly(after)];
    const what = before === undefined || was === is ? `was set to ${is}` : `went from ${was} to ${is}`;
    if (!lines.has(place.path)) lines.set(place.path, `- ${describePlace(place)} ${what}`);
    if (lines.size === MOST_SHOWN) break;
  }
  return [...lines.values()].join('\n');
}

type Method = (this: object, key: unknown, value?: unknown) => unknown;

/**
 * Reports each entry of a Map or a Set that is stored again, unread, with the value that it has. No snapshot shows
 * that, and it tells a cache that is written through from a memo, which looks first. Returns the function that stops.
 */
export function watchRewrites(
  snapshot: Snapshot,
  isWatched: () => boolean,
  report: (change: Change) => void,
): () => void {
  const undos = [...snapshot].flatMap(([holder, { slots, placeOf }]) => {
    if (!(types.isMap(holder) || types.isSet(holder)) || slots.size === 0) return [];
    const collection = holder as unknown as Record<string, Method>;
    const read = new Set<unknown>();
    const names = types.isMap(holder) ? ['get', 'has', 'set'] : ['has', 'add'];
    return names.map((name) => {
      const original = collection[name]!;
      return override(collection, name, function (...args) {
        // A preview's private copy of a collection has these methods too.
        if (this !== holder) return original.apply(this, args);
        const [key, after] = [args[0], name === 'add' ? args[0] : args[1]];
        if (name === 'get' || name === 'has') read.add(key);
        else if (isWatched() && !read.has(key) && slots.has(key) && Object.is(slots.get(key), after))
          report({ holder, key, place: placeOf(key), before: after, after });
        return original.apply(holder, args);
      });
    });
  });
  return () => undos.forEach((undo) => undo());
}
