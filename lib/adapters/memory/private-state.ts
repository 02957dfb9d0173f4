import { isDeepStrictEqual, types } from 'node:util';
import { copier } from '../../plan/copy.js';
import { isRecord } from '../../plan/json.js';
import { isPlain, prototypesOf } from '../../plan/plain-data.js';
import { isCopyable, isLive } from '../../scope/copyable.js';
import type { Scope } from '../../scope/scope.js';
import { MapOverlay } from './map-overlay.js';
import { inertIfTimer, isTimer } from './provider-timers.js';

/** One field of one provider. */
export interface Field {
  /** What every request but a preview sees. */
  value: unknown;
  isShared: boolean;
}

/** A map with more entries is not copied, but overlaid. */
const MOST_COPIED = 1000;

/** In a collection with no more entries, other requests' removals are followed. */
const MOST_FOLLOWED = 100;

type Collection = Map<unknown, unknown> | Set<unknown> | Record<string, unknown>;

interface Copy {
  readonly original: unknown;
  readonly value: unknown;
  /** The entries that the original had when it was copied, and still has. */
  readonly followed?: Set<unknown>;
}

/** One preview's own version of the providers' fields. */
export class PrivateState {
  readonly #copies = new Map<Field, Copy>();
  readonly #copy: <T>(value: T) => T;

  constructor(scope: Scope, isProvider: (instance: object) => boolean) {
    this.#copy = copier((instance) => !isProvider(instance) && isCopyable(instance, scope.app), inertIfTimer);
    scope.changeChecks.add(() => this.#hasChanged());
  }

  has(field: Field): boolean {
    return this.#copies.has(field);
  }

  read(field: Field): unknown {
    const known = this.#copies.get(field);
    if (known?.followed) followRemovals(known);
    if (known) return known.value;
    const original = field.value;
    const isLarge =
      types.isMap(original) && original.size > MOST_COPIED && prototypesOf(original).length === 0;
    const value = isLarge
      ? new MapOverlay(original, this.#copy)
      : isConstant(original)
        ? original
        : this.#copy(original);
    // What needs no copy is read anew each time, so that a preview that waits for a flag sees it change.
    if (value !== original)
      this.#copies.set(field, { original, value, followed: keysToFollow(original as object) });
    return value;
  }

  write(field: Field, value: unknown): void {
    // A client that is opened on first use is for everyone. Else each preview would open one, and never close it.
    const keepIfClient = (client: unknown): unknown => isLive(client) && (field.value ??= value);
    if (types.isPromise(value) && !field.value) value.then(keepIfClient, () => {});
    keepIfClient(value);
    this.#copies.set(field, {
      original: (this.#copies.get(field) ?? { original: field.value }).original,
      value,
    });
  }

  #hasChanged(): boolean {
    return [...this.#copies.values()].some(({ original, value }) => {
      if (value instanceof MapOverlay) return value.hasWrites;
      return !isLive(value) && !isTimer(value) && !isDeepStrictEqual(original, value);
    });
  }
}

/** A frozen object of simple values, which code may compare by identity. */
function isConstant(value: unknown): boolean {
  return (
    Object.isFrozen(value) &&
    isRecord(value) &&
    isPlain(value) &&
    Object.values(value).every((item) => Object(item) !== item)
  );
}

function keysToFollow(original: object): Set<unknown> | undefined {
  const keys =
    types.isMap(original) || types.isSet(original)
      ? original.size <= MOST_FOLLOWED && [...original.keys()]
      : isPlain(original) && Object.keys(original);
  return keys && keys.length > 0 && keys.length <= MOST_FOLLOWED ? new Set(keys) : undefined;
}

/** A handler may wait until another request has taken its key out of a set of locks. */
function followRemovals({ original, value, followed }: Copy): void {
  const [real, own] = [original, value] as [Collection, Collection];
  for (const key of followed!) {
    if (types.isMap(real) || types.isSet(real) ? real.has(key) : (key as string) in real) continue;
    followed!.delete(key);
    if (types.isMap(own) || types.isSet(own)) own.delete(key);
    else delete own[key as string];
  }
}
