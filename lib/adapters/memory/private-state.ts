import { isDeepStrictEqual, types } from 'node:util';
import { copier } from '../../plan/copy.js';
import { isRecord } from '../../plan/json.js';
import { entryOf } from '../../plan/multimap.js';
import { prototypesOf } from '../../plan/plain-data.js';
import { isKnownWrapper, unwrapped } from '../../plan/proxy-target.js';
import { isCopyable, isLive } from '../../scope/copyable.js';
import type { Scope } from '../../scope/scope.js';
import { follower } from './follower.js';
import { MapOverlay } from './map-overlay.js';
import { inertIfTimer, isTimer } from './provider-timers.js';

/** One field of one provider. */
export interface Field {
  /** What every request but a preview sees. */
  value: unknown;
}

/** What a preview does not copy. */
export interface Sharing {
  isDependency(instance: object): boolean;
  /** Is told of each object that the preview is about to see as it is. */
  onUncopied(instance: object): void;
}

/** A map with more entries is not copied, but overlaid. */
const MOST_COPIED = 1000;

/** How many fields deep a client is looked for. */
const CLIENT_DEPTH = 3;

interface Copy {
  readonly original: unknown;
  readonly value: unknown;
  readonly refresh?: (() => void) | undefined;
}

const states = new WeakMap<Scope, PrivateState>();

/** One preview's own version of the providers' fields. */
export class PrivateState {
  readonly #copies = new Map<Field, Copy>();
  readonly #copy: <T>(value: T) => T;
  /** What stands for each object that the copier leaves, such as a promise. */
  readonly #substitutes = new Map<unknown, unknown>();
  /** What the promises that the preview assigned have given. */
  readonly #results: unknown[] = [];

  private constructor(
    scope: Scope,
    private readonly sharing: Sharing,
  ) {
    this.#copy = copier(
      (instance) => !sharing.isDependency(instance) && isCopyable(instance, scope.app),
      (instance) => entryOf(this.#substitutes, instance, () => this.#substituteFor(instance)),
    );
    scope.changeChecks.add(() => this.#hasChanged());
  }

  static of(scope: Scope, sharing: Sharing): PrivateState {
    return entryOf(states, scope, () => new PrivateState(scope, sharing));
  }

  /** Whether a preview has put an object in a field, where no other request will find it. */
  static keepsToItself(scope: Scope, object: object): boolean {
    const state = states.get(scope);
    if (!state) return false;
    const copies = [...state.#copies.values()];
    const isOwn = holds([...copies.map(({ value }) => value), ...state.#results], object, CLIENT_DEPTH);
    return (
      isOwn &&
      !holds(
        copies.map(({ original }) => original),
        object,
        CLIENT_DEPTH,
      )
    );
  }

  has(field: Field): boolean {
    return this.#copies.has(field);
  }

  read(field: Field): unknown {
    const known = this.#copies.get(field);
    known?.refresh?.();
    if (known) return known.value;
    const original = field.value;
    const isLarge =
      types.isMap(original) && original.size > MOST_COPIED && prototypesOf(original).length === 0;
    const value = isLarge ? new MapOverlay(original, this.#copy) : this.#copy(original);
    // A flag or a promise is read anew each time, so that a preview that waits for it sees it change.
    if (value !== original && !types.isPromise(original))
      this.#copies.set(field, {
        original,
        value,
        refresh: follower(original as object, value as object, this.#copy),
      });
    return value;
  }

  write(field: Field, value: unknown): void {
    if (types.isPromise(value))
      value.then(
        (result) => this.#results.push(result),
        () => {},
      );
    this.#copies.set(field, {
      original: (this.#copies.get(field) ?? { original: field.value }).original,
      value,
    });
  }

  #substituteFor(instance: object): unknown {
    if (types.isPromise(instance)) {
      const copied = instance.then((result) => this.#copy(result));
      copied.catch(() => {});
      return copied;
    }
    const target = isKnownWrapper(instance) && unwrapped(instance);
    if (Array.isArray(target) && !this.sharing.isDependency(target)) return this.#copy(target);
    if (types.isUint8Array(instance)) return Uint8Array.prototype.slice.call(instance);
    if (instance instanceof URL) return new URL(instance);
    // Another request is waiting for this, and only the real field's holder may wake it.
    if (isResolver(instance)) return () => {};
    this.sharing.onUncopied(instance);
    return inertIfTimer(instance);
  }

  #hasChanged(): boolean {
    return [...this.#copies.values()].some(({ original, value }) => {
      if (value instanceof MapOverlay) return value.hasWrites;
      return !isLive(value) && !isTimer(value) && !isDeepStrictEqual(original, value);
    });
  }
}

/** A promise's `resolve` or `reject`: the only built-in functions that have no name. */
function isResolver(value: object): boolean {
  return (
    typeof value === 'function' &&
    !types.isProxy(value) &&
    value.name === '' &&
    String(value).includes('[native code]')
  );
}

function holds(values: readonly unknown[], object: object, depth: number): boolean {
  const contentsOf = (value: object): unknown[] =>
    types.isMap(value) || types.isSet(value)
      ? [...value.values()]
      : Object.values(Object.getOwnPropertyDescriptors(value)).map(({ value: held }): unknown => held);
  return values.some(
    (value) =>
      value === object ||
      (depth > 0 &&
        isRecord(value) &&
        !isLive(value) &&
        !ArrayBuffer.isView(value) &&
        holds(contentsOf(value), object, depth - 1)),
  );
}
