import { AsyncLocalStorage } from 'node:async_hooks';
import { namesCredential } from '../../plan/column-names.js';
import { isRecord, type Json } from '../../plan/json.js';
import { UnserializableError } from '../../plan/plain-data.js';
import type { ArgumentCodec } from '../../scope/arguments/argument-codec.js';
import type { Component } from '../discovery/components.js';

/** Characters of JSON. A larger value would be stored again with every effect of the plan. */
const LARGEST_VALUE = 8192;

/** What the platforms give a request through getters, and their own parts of it, which hold no data of the app's. */
const REQUEST_GETTERS = [
  'headers',
  'query',
  'method',
  'url',
  'originalUrl',
  'path',
  'ip',
  'ips',
  'host',
  'hostname',
  'protocol',
  'secure',
];
const PLUMBING = /^(_.*|socket|client|res|next|route|log|raw(Headers|Trailers))$/;

/** An object's properties. Each is stored whole, or has properties of its own, or is null if it could not be stored. */
type Snapshot = Readonly<Record<string, Readonly<{ value: Json } | { properties: Snapshot }> | null>>;

/** What a provider's method can see at the moment of a call, other than its arguments and the app's singletons. */
export interface CallContext {
  /** For a request-scoped or transient provider: its fields, with those of such providers that it holds. */
  readonly fields?: Snapshot;
  readonly request?: Snapshot;
  /** What each `AsyncLocalStorage` of the app's providers holds, as nestjs-cls's does. */
  readonly stores: Snapshot;
}

/** Saves the context of a deferred call, and puts it back for each try at delivery, in whichever process that is. */
export class CallContexts {
  readonly #singletons: ReadonlySet<unknown>;
  readonly #scopedTypes: ReadonlySet<unknown>;
  readonly #storages: ReadonlyMap<string, AsyncLocalStorage<unknown>>;

  constructor(
    components: readonly Component[],
    private readonly codec: ArgumentCodec,
  ) {
    this.#singletons = new Set(components.flatMap(({ singleton }) => singleton ?? []));
    this.#scopedTypes = new Set(components.filter(({ singleton }) => !singleton).map(({ type }) => type));
    this.#storages = storagesOf(components);
  }

  save(instance: object, request: object | undefined): CallContext {
    const stores = [...this.#storages].map(([name, storage]) => [name, storage.getStore()] as const);
    const context = {
      stores: this.#snapshot(
        Object.fromEntries(stores.filter(([, store]) => store !== undefined)),
        (store) => (isRecord(store) && !(store instanceof Map) ? this.#snapshot(store) : undefined),
      ),
    };
    if (this.#singletons.has(instance)) return context;
    return {
      ...context,
      fields: this.#fieldsOf(instance, request, new Set([instance])),
      ...(request && { request: this.#requestOf(request) }),
    };
  }

  /** What to inject as `REQUEST` when the provider is made anew. */
  standInRequest({ request }: CallContext): object | undefined {
    if (!request) return undefined;
    const standIn = this.#apply(request, {}, 'request') as { headers: Record<string, unknown> };
    const get = (name: string): unknown => standIn.headers[name.toLowerCase()];
    return Object.defineProperties(standIn, { get: { value: get }, header: { value: get } });
  }

  /** Runs a call with the provider's fields and the app's stores as they were when it was deferred. */
  restore<T>({ fields = {}, stores }: CallContext, instance: object, call: () => T): T {
    this.#apply(fields, instance, instance.constructor.name);
    const present = [...this.#storages].map(([name, storage]) => [name, shallowCopy(storage.getStore())]);
    const restored = this.#apply(stores, Object.fromEntries(present) as object, 'store');
    const enter = [...this.#storages]
      .filter(([name]) => stores[name])
      .reduce(
        (inner, [name, storage]) =>
          () =>
            storage.run(Reflect.get(restored, name), inner),
        call,
      );
    return enter();
  }

  #fieldsOf(instance: object, request: object | undefined, seen: Set<unknown>): Snapshot {
    const isInjected = (value: unknown): boolean =>
      this.#singletons.has(value) || seen.has(value) || (request !== undefined && value === request);
    const fields = Object.entries(instance).filter(([, value]) => !isInjected(value));
    return this.#snapshot(Object.fromEntries(fields), (value) =>
      isRecord(value) && this.#scopedTypes.has(value.constructor)
        ? this.#fieldsOf(value, request, seen.add(value))
        : undefined,
    );
  }

  /** Credentials are never stored. */
  #requestOf(request: object): Snapshot {
    const keys = [...Object.keys(request), ...REQUEST_GETTERS].filter((key) => !PLUMBING.test(key));
    const withheld = (snapshot: Snapshot): Snapshot =>
      Object.fromEntries(
        Object.entries(snapshot).map(([key, saved]) => [
          key,
          namesCredential(key) || key.startsWith('session') ? null : saved,
        ]),
      );
    const parts = Object.fromEntries(keys.map((key) => [key, Reflect.get(request, key)]));
    return withheld(
      this.#snapshot(parts, (value, key) => {
        if (key === 'headers') return withheld(this.#snapshot(value as object));
        return key === 'raw' && isRecord(value) ? this.#requestOf(value) : undefined;
      }),
    );
  }

  /** `open` says which properties are taken apart, in place of being stored whole. */
  #snapshot(object: object, open?: (value: unknown, key: string) => Snapshot | undefined): Snapshot {
    return Object.fromEntries(
      Object.entries(object).map(([key, item]) => {
        const properties = open?.(item, key);
        return [key, properties ? { properties } : this.#store(item)];
      }),
    );
  }

  #store(item: unknown): Snapshot[string] {
    try {
      const value = this.codec.encode(item);
      return JSON.stringify(value).length <= LARGEST_VALUE ? { value } : null;
    } catch (error) {
      if (error instanceof UnserializableError) return null;
      throw error;
    }
  }

  /** What could not be stored stays as the target has it. If it has none, using it fails the try, and sends nothing wrong. */
  #apply(snapshot: Snapshot, target: object, place: string): object {
    for (const [key, saved] of Object.entries(snapshot)) {
      const present: unknown = Reflect.get(target, key);
      if (saved && 'value' in saved) Reflect.set(target, key, this.codec.decode(saved.value));
      else if (saved)
        Reflect.set(target, key, this.#apply(saved.properties, present ?? {}, `${place}.${key}`));
      else if (present === undefined)
        Object.defineProperty(target, key, { get: () => missing(`${place}.${key}`), enumerable: false });
    }
    return target;
  }
}

/** Each `AsyncLocalStorage` that is a provider, or a provider's field. */
export function storagesOf(components: readonly Component[]): Map<string, AsyncLocalStorage<unknown>> {
  const candidates = components.flatMap(({ name, singleton = {} }): [string, unknown][] => [
    [name, singleton],
    ...Object.entries(Object.getOwnPropertyDescriptors(singleton)).map(
      ([key, { value }]): [string, unknown] => [`${name}.${key}`, value],
    ),
  ]);
  const names = new Map(
    candidates
      .toReversed()
      .flatMap(([name, value]) => (value instanceof AsyncLocalStorage ? [[value, name] as const] : [])),
  );
  return new Map([...names].map(([storage, name]) => [name, storage]));
}

function shallowCopy(store: unknown): unknown {
  return isRecord(store) && !(store instanceof Map)
    ? Object.create(Object.getPrototypeOf(store) as object | null, Object.getOwnPropertyDescriptors(store))
    : store;
}

function missing(place: string): never {
  throw new Error(
    `${place} was not stored with this effect, so only the process that executed its plan has it. Pass it as an argument.`,
  );
}
