import { createHash } from 'node:crypto';
import { EntityManager } from 'typeorm';
import { isRecord, type Json } from '../../plan/json.js';
import {
  contentsOf,
  isEnumerable,
  isPlain,
  prototypesOf,
  tagOf,
  UnserializableError,
} from '../../plan/plain-data.js';
import { shallowCopy, type ArgumentCodec, type Receiver } from '../../scope/arguments/argument-codec.js';
import { hasPrivateFields } from '../../scope/arguments/private-fields.js';

/** Characters of JSON. A larger value would be stored again with every effect of the plan. */
const LARGEST_VALUE = 8192;

/** How many levels of objects and maps are taken apart to reach the values that can be stored. */
const DEEPEST = 3;

/** JSON leaves symbols out, so what is under these keys stays in the process that took the snapshot. */
const KEYS = Symbol('keys');
const ORIGINAL = Symbol('original');

/** An object's properties, by `String(key)`. Null stands for one of which nothing is kept, such as a credential. */
export type Snapshot = Readonly<Record<string, Saved | null> & { [KEYS]?: readonly PropertyKey[] }>;

/** A value is stored whole, or property by property, or only as a fingerprint that an equal value would match. */
export type Saved = Readonly<
  | { value: Json }
  | { properties: Snapshot; isMap?: true; isProvider?: true }
  | { fingerprint: string; [ORIGINAL]?: () => unknown }
>;

/** Records the properties of objects, and puts them back. A property that was not stored throws when it is read. */
export class Snapshots {
  /** So that the effects of a plan share one copy of a large value for as long as it does not change. */
  readonly #largeValues = new WeakMap<object, Saved & { fingerprint: string }>();

  /** `symbols` are the keys that a stored `Symbol(name)` is known to stand for. */
  constructor(
    private readonly codec: ArgumentCodec,
    private readonly symbols: readonly symbol[],
  ) {}

  /** `save` returns undefined for a property that a restore should leave alone. */
  take(object: object, save: (value: unknown, name: string) => Saved | null | undefined): Snapshot {
    const keys = Reflect.ownKeys(object);
    const entries = keys.flatMap((key) => {
      const value: unknown = Reflect.get(object, key);
      // The transaction has ended by the time of a delivery. @nestjs-cls/transactional then uses the default manager.
      const ended = typeof key === 'symbol' ? undefined : null;
      const saved = isOfTransaction(value) ? ended : save(value, String(key));
      return saved === undefined ? [] : [[String(key), saved] as const];
    });
    return { ...Object.fromEntries(entries), [KEYS]: keys };
  }

  /** Saves the store of an `AsyncLocalStorage`. Each of its properties may be as large as any other value. */
  saveStore(store: unknown): Saved {
    const saved = this.save(store);
    if ('properties' in saved || !isRecord(store) || hasPrivateFields(store)) return saved;
    // A store may be the request itself, whose credentials must not be stored.
    if ('rawHeaders' in (isRecord(store.raw) ? store.raw : store)) return saved;
    if ('value' in saved && Object.getOwnPropertySymbols(store).length === 0) return saved;
    return this.#takeApart(store, DEEPEST) ?? { fingerprint: '', [ORIGINAL]: copyNow(store) };
  }

  /** Data that cannot be stored whole is taken apart, `depth` levels down. */
  save(value: unknown, depth = DEEPEST): Saved {
    const json = this.#encode(value);
    const isData =
      isRecord(value) &&
      (isPlain(value) || isPlainMap(value) || (json === undefined && this.#lacksOnlyMethods(value)));
    if (isData && depth > 0 && (json === undefined || Object.getOwnPropertySymbols(value).length > 0)) {
      const parts = this.#takeApart(value, depth);
      if (parts) return parts;
    }
    if (fits(json)) return { value: json! };

    const fingerprint = fingerprintOf(value, json);
    if (typeof value !== 'object' || value === null) return { fingerprint, [ORIGINAL]: () => value };
    if (json === undefined) {
      const isCopied = (isData || contentsOf(value)) && !hasPrivateFields(value);
      return { fingerprint, [ORIGINAL]: isCopied ? copyNow(value) : () => value };
    }
    if (this.#largeValues.get(value)?.fingerprint !== fingerprint)
      this.#largeValues.set(value, { fingerprint, [ORIGINAL]: () => this.codec.decode(json) });
    return this.#largeValues.get(value)!;
  }

  /** Changes `target` to match a snapshot. `place` is its name in errors. */
  restore(snapshot: Snapshot, target: object, place: string): object {
    const keys = snapshot[KEYS] ?? [...Reflect.ownKeys(target), ...this.symbols];
    for (const key of Reflect.ownKeys(target)) if (!keys.includes(key)) Reflect.deleteProperty(target, key);
    const keysByName = new Map(keys.map((key) => [String(key), key]));
    for (const [name, saved] of Object.entries(snapshot)) {
      const key = keysByName.get(name) ?? name;
      // A method or getter of the target's class needs no restoring.
      if (saved === null && key in target && !Object.hasOwn(target, key)) continue;
      const found = this.#valueOf(saved, Reflect.get(target, key), `${place}.${name}`);
      if (found) Reflect.set(target, key, found.value);
      else defineMissing(target, key, `${place}.${name}`);
    }
    if (Object.keys(snapshot).some((name) => name.startsWith('Symbol(') && !keysByName.has(name)))
      findSymbolsByName(target);
    return target;
  }

  /** Undefined if the value was not stored, and `present`, which the target has now, cannot take its place. */
  #valueOf(saved: Saved | null, present: unknown, place: string): { value: unknown } | undefined {
    if (!saved) return present === undefined ? undefined : { value: present };
    if ('value' in saved) return { value: this.codec.decode(saved.value) };
    if ('fingerprint' in saved) {
      if (saved[ORIGINAL]) return { value: saved[ORIGINAL]() };
      return fingerprintOf(present, this.#encode(present)) === saved.fingerprint
        ? { value: present }
        : undefined;
    }
    if (saved.isProvider) return { value: this.restore(saved.properties, present ?? {}, place) };
    const copy = isRecord(present) ? propertiesOf(present) : {};
    const restored = this.restore(saved.properties, copy, place);
    return { value: saved.isMap ? toMap(restored) : restored };
  }

  /** Undefined for an object whose keys cannot be told apart by their names. */
  #takeApart(object: object, depth: number): Saved | undefined {
    const isMap = isPlainMap(object);
    const keys = isMap ? [...object.keys()] : Reflect.ownKeys(object);
    const hasNames = keys.every((key) => typeof key === 'string' || typeof key === 'symbol');
    if (!isMap && tagOf(object) !== 'Object') return undefined;
    if (!hasNames || new Set(keys.map(String)).size < keys.length) return undefined;
    const properties = this.take(isMap ? propertiesOf(object) : object, (value) =>
      this.save(value, depth - 1),
    );
    // Another process restores a plain object, on which the getters and methods of a class must not read as undefined.
    const members = prototypesOf(object).flatMap((prototype) => Object.getOwnPropertyNames(prototype));
    return {
      properties: { ...Object.fromEntries(members.map((name) => [name, null])), ...properties },
      ...(isMap && { isMap }),
    };
  }

  /** Whether an instance could be stored but for its class. A client, with its sockets and callbacks, could not. */
  #lacksOnlyMethods(instance: object): boolean {
    return !hasPrivateFields(instance) && fits(this.#encode(instance, { onlyReads: true }));
  }

  #encode(value: unknown, receiver?: Receiver): Json | undefined {
    try {
      return this.codec.encode(value, receiver);
    } catch (error) {
      if (error instanceof UnserializableError) return undefined;
      throw error;
    }
  }
}

function fits(json: Json | undefined): boolean {
  return json !== undefined && JSON.stringify(json).length <= LARGEST_VALUE;
}

/** A hash of a value's stored form. Without one, a function counts by its code and an object by its class. */
function fingerprintOf(value: unknown, json: Json | undefined): string {
  const kind = typeof value === 'object' ? String(value?.constructor?.name) : String(value as symbol);
  const text = JSON.stringify(json === undefined ? ['unstored', kind] : json);
  return createHash('sha256').update(text).digest('base64url').slice(0, 16);
}

/** Whether a value is the entity manager of a transaction, or a query runner or repository that has one. */
function isOfTransaction(value: unknown): boolean {
  const manager: unknown = isRecord(value) && Object.getOwnPropertyDescriptor(value, 'manager')?.value;
  return [value, manager].some((it) => it instanceof EntityManager && it.queryRunner !== undefined);
}

function isPlainMap(value: object): value is Map<PropertyKey, unknown> {
  return tagOf(value) === 'Map' && prototypesOf(value).length === 0;
}

/** A writable copy of an object, or the entries of a map as an object. */
function propertiesOf(object: object): object {
  if (isPlainMap(object)) return Object.fromEntries(object);
  return Object.setPrototypeOf({ ...object }, Object.getPrototypeOf(object) as object | null) as object;
}

/** Gives each try at delivery its own copy of the object as it is now. */
function copyNow(object: object): () => object {
  const copy = shallowCopy(object);
  return () => shallowCopy(copy);
}

/** A map of an object's properties. For one that is missing or known only by name, `get` asks the object. */
function toMap(properties: object): Map<unknown, unknown> {
  const keys = Reflect.ownKeys(properties).filter((key) => isEnumerable(properties, key));
  const map = new Map<unknown, unknown>(keys.map((key) => [key, Reflect.get(properties, key)]));
  for (const key of keys) Reflect.deleteProperty(properties, key);
  const isUnresolved = (key: unknown): key is string | symbol =>
    (typeof key === 'string' || typeof key === 'symbol') &&
    (Object.hasOwn(properties, key) || Object.hasOwn(properties, String(key)));
  const [get, has] = [map.get.bind(map), map.has.bind(map)];
  return Object.defineProperties(map, {
    has: { value: (key: unknown) => has(key) || isUnresolved(key) },
    get: {
      value: (key: unknown): unknown =>
        !has(key) && isUnresolved(key) ? Reflect.get(properties, key) : get(key),
    },
  });
}

/** A symbol cannot be carried to another process, so there `target[symbol]` reads what is stored under its name. */
function findSymbolsByName(target: object): void {
  const names = Object.getOwnPropertyNames(target).filter((name) => name.startsWith('Symbol('));
  for (const name of names) Object.defineProperty(target, name, { enumerable: false });
  const lookup = new Proxy(Object.create(Object.getPrototypeOf(target) as object | null) as object, {
    get: (inherited, key, receiver): unknown =>
      names.includes(String(key)) ? Reflect.get(target, String(key)) : Reflect.get(inherited, key, receiver),
  });
  Object.setPrototypeOf(target, lookup);
}

function defineMissing(target: object, key: PropertyKey, place: string): void {
  Object.defineProperty(target, key, {
    configurable: true,
    enumerable: false,
    get: () => throwMissing(place),
    set: (value: unknown) => {
      Object.defineProperty(target, key, { value, enumerable: true, writable: true });
    },
  });
}

export function throwMissing(place: string): never {
  throw new Error(
    `${place} was not stored with this effect, so only the process that executed its plan has it. Pass it as an argument.`,
  );
}
