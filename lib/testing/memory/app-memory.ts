import { types } from 'node:util';
import { entryOf } from '../../plan/multimap.js';
import { outsideScope } from '../../scope/context.js';
import { classOf, Contents, type Slots } from './contents.js';
import { Functions, sourceOf } from './functions.js';
import { Inspector } from './inspector.js';
import { memberOf, type Place } from './place.js';
import type { Roots } from './roots.js';

/** One object's or closure's slots, as they were at a moment. */
export interface Holding {
  readonly slots: ReadonlyMap<unknown, unknown>;
  readonly placeOf: (key: unknown) => Place;
}

/** A shallow copy of everything that the app's code can reach, by the object or closure that holds it. */
export type Snapshot = ReadonlyMap<object, Holding>;

type Visit = (value: unknown, place: () => Place) => void;

/** The search is breadth first, so this cuts off only the depths of very large data. */
const MOST_OBJECTS = 50_000;

/** The memory that outlives a request: fields, static and `#private` fields, and variables of closures and modules. */
export class AppMemory {
  readonly functions: Functions;
  readonly #inspector = new Inspector();
  readonly #contents: Contents;
  readonly #wrappers = new WeakMap<object, readonly unknown[]>();

  constructor(
    private readonly roots: Roots,
    runtimeClass: object,
    /** The names of variables and fields to leave out. */
    private readonly ignored: readonly unknown[],
  ) {
    this.functions = new Functions(this.#inspector, runtimeClass);
    this.#contents = new Contents(this.#inspector, this.functions);
  }

  /** It is taken outside any run, where a provider's fields give the real values and no private copies. */
  snapshot(): Snapshot {
    return outsideScope(() => this.#search());
  }

  close(): void {
    this.#inspector.close();
  }

  #search(): Snapshot {
    const snapshot = new Map<object, Holding>();
    const found = new Map<object, Place>();
    const shared = new Set(this.roots.shared);
    const visit: Visit = (value, place) => {
      if (Object(value) !== value || found.has(value as object) || shared.has(value)) return;
      if (found.size < MOST_OBJECTS && !types.isProxy(value)) found.set(value as object, place());
    };
    const hold = (holder: object, all: ReadonlyMap<unknown, unknown>, placeOf: Holding['placeOf']): void => {
      const isKept = ([key]: [unknown, unknown]): boolean => !this.ignored.includes(key);
      const slots = this.ignored.length > 0 ? new Map([...all].filter(isKept)) : all;
      snapshot.set(holder, { slots, placeOf });
      for (const [key, value] of slots) visit(value, () => placeOf(key));
    };

    for (const [root, value] of this.roots.named) visit(value, () => ({ path: root, root }));
    // A compiler for older targets keeps each `#private` field in a WeakMap, whose keys are instances or classes.
    const [weakMaps, owners] = [new Map<WeakMap<object, unknown>, Slots>(), [] as object[]];
    const readField = (weakMap: WeakMap<object, unknown>, owner: object): void => {
      if (!weakMap.has(owner)) return;
      weakMaps.get(weakMap)!.set(owner, weakMap.get(owner));
      visit(weakMap.get(owner), () => found.get(weakMap)!);
    };
    for (const [value, place] of found) {
      if (types.isWeakMap(value)) {
        weakMaps.set(value, new Map());
        snapshot.set(value, { slots: weakMaps.get(value)!, placeOf: () => place });
        for (const owner of owners) readField(value, owner);
        continue;
      }
      const slots = this.#read(value);
      if (slots) hold(value, slots, (key) => memberOf(place, key));
      if (typeof value === 'function') {
        for (const next of this.#calledThrough(value)) visit(next, () => place);
        if (!slots || !this.functions.isApps(value)) continue;
        const closure = this.functions.closureOf(value);
        const { values, declarations } = closure;
        hold(closure, values, (key) => {
          const path = key as string;
          return { path, declaration: declarations.get(path), root: place.root };
        });
      } else if (slots && this.functions.isApps(classOf(value))) {
        visit(classOf(value), () => place);
        owners.push(value);
        for (const weakMap of weakMaps.keys()) readField(weakMap, value);
      }
    }
    return snapshot;
  }

  /** An object that cannot be read, such as the exports of a module that is still loading, holds nothing to compare. */
  #read(value: object): Slots | undefined {
    try {
      return this.#contents.of(value);
    } catch {
      return undefined;
    }
  }

  /** A class's source covers its methods, so what remains are its base class and what decorators put in their place. */
  #calledThrough(target: object): readonly unknown[] {
    if (!this.functions.isApps(target)) return this.functions.wrappedBy(target);
    return entryOf(this.#wrappers, target, () => {
      const [source, prototype] = [sourceOf(target), (Reflect.get(target, 'prototype') ?? {}) as object];
      const members = Object.values(Object.getOwnPropertyDescriptors(prototype)).flatMap(
        (descriptor): unknown[] => Object.values(descriptor),
      );
      const isApart = (member: unknown): boolean =>
        typeof member !== 'function' || !source.includes(sourceOf(member));
      return [Object.getPrototypeOf(target), ...members.filter(isApart)];
    });
  }
}
