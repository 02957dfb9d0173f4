import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import { namesCredential } from '../../plan/column-names.js';
import { Blocker } from '../../plan/issue.js';
import { isRecord } from '../../plan/json.js';
import { unwrapped } from '../../plan/proxy-target.js';
import type { ArgumentCodec } from '../../scope/arguments/argument-codec.js';
import { changesPrivateFields } from '../../scope/arguments/private-fields.js';
import type { Component } from '../discovery/components.js';
import { Snapshots, throwMissing, type Snapshot } from './snapshot.js';

/** The properties of a request that Express or Fastify define as getters, so that `Object.keys` does not list them. */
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

/** The properties of a request that hold the platform's own state, and are not stored. */
const REQUEST_INTERNALS = /^(_.*|socket|client|res|next|route|log|raw(Headers|Trailers))$/;

/** What a provider's method can see at the moment of a call, other than its arguments and the app's singletons. */
export interface CallContext {
  /** Finds the context as it was saved, with the values that JSON leaves out, in the process that saved it. */
  readonly id?: string;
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
  readonly #snapshots: Snapshots;
  /** A saved context lives as long as the outbox worker holds its call. */
  readonly #saved = new Map<string | undefined, WeakRef<CallContext>>();
  readonly #cleanup = new FinalizationRegistry<string>((id) => this.#saved.delete(id));

  constructor(components: readonly Component[], codec: ArgumentCodec) {
    this.#singletons = new Set(components.flatMap(({ singleton }) => singleton ?? []));
    this.#scopedTypes = new Set(components.filter(({ singleton }) => !singleton).map(({ type }) => type));
    this.#storages = storagesOf(components);
    this.#snapshots = new Snapshots(codec, clsIdKeys(components));
  }

  /** Throws a `Blocker` for a provider whose state cannot be read. */
  save(provider: object, request: object | undefined): CallContext {
    const instance = unwrapped(provider);
    const isScoped = !this.#singletons.has(instance);
    const context = {
      id: randomUUID(),
      stores: this.#snapshots.take(this.#currentStores(), (store) => this.#snapshots.saveStore(store)),
      ...(isScoped && { fields: this.#fieldsOf(instance, request, new Set([instance])) }),
      ...(isScoped && request && { request: this.#requestOf(request) }),
    };
    this.#saved.set(context.id, new WeakRef(context));
    this.#cleanup.register(context, context.id);
    return context;
  }

  /** What to inject as `REQUEST` when the provider is made anew. */
  standInRequest({ request }: CallContext): object | undefined {
    if (!request) return undefined;
    const standIn = this.#snapshots.restore(request, {}, 'request') as { headers: Record<string, unknown> };
    const get = (name: string): unknown => standIn.headers[name.toLowerCase()];
    return Object.defineProperties(standIn, { get: { value: get }, header: { value: get } });
  }

  /**
   * Runs a call with the provider's fields and the app's stores as they were when it was deferred. `isLive` says that
   * the instance and the current async context are those of the request that deferred it.
   */
  restore<T>(stored: CallContext, instance: object, isLive: boolean, call: () => T): T {
    const { fields = {}, stores } = (isLive && this.#saved.get(stored.id)?.deref()) || stored;
    this.#snapshots.restore(fields, unwrapped(instance), instance.constructor.name);
    const restored = this.#snapshots.restore(stores, isLive ? this.#currentStores() : {}, 'store');
    let run = call;
    for (const [name, storage] of this.#storages) {
      if (!(name in stores)) continue;
      const { value, get } = Object.getOwnPropertyDescriptor(restored, name) as {
        value?: unknown;
        get?: unknown;
      };
      const store = get ? new Proxy({}, { get: () => throwMissing(`store.${name}`) }) : value;
      const inner = run;
      run = () => storage.run(store, inner);
    }
    return run();
  }

  #currentStores(): object {
    return Object.fromEntries([...this.#storages].map(([name, storage]) => [name, storage.getStore()]));
  }

  #fieldsOf(instance: object, request: object | undefined, seen: Set<unknown>): Snapshot {
    if (changesPrivateFields(instance)) {
      throw new Blocker(
        'effect_not_serializable',
        `${instance.constructor.name} changes a #private field, which cannot be stored with a deferred effect.`,
        'Declare the field with the private keyword instead of #, or pass its value to the effect as an argument.',
      );
    }
    return this.#snapshots.take(instance, (held) => {
      const value = unwrapped(held);
      if (this.#singletons.has(value) || seen.has(value) || (request && value === request)) return undefined;
      return isRecord(value) && this.#scopedTypes.has(value.constructor)
        ? { properties: this.#fieldsOf(value, request, seen.add(value)), isProvider: true }
        : this.#snapshots.save(held);
    });
  }

  #requestOf(request: object): Snapshot {
    const keys = [...Object.keys(request), ...REQUEST_GETTERS].filter((key) => !REQUEST_INTERNALS.test(key));
    return this.#withoutCredentials(Object.fromEntries(keys.map((key) => [key, Reflect.get(request, key)])));
  }

  #withoutCredentials(parts: object): Snapshot {
    return this.#snapshots.take(parts, (value, name) => {
      if (namesCredential(name) || name.startsWith('session')) return null;
      if (name === 'headers' && isRecord(value)) return { properties: this.#withoutCredentials(value) };
      // Fastify's request holds Node's, and so does a GraphQL context.
      if ((name === 'raw' || name === 'req') && isRecord(value))
        return { properties: this.#requestOf(value) };
      return this.#snapshots.save(value, 0);
    });
  }
}

/** Each `AsyncLocalStorage` that is a provider, or a provider's field. */
export function storagesOf(components: readonly Component[]): Map<string, AsyncLocalStorage<unknown>> {
  const candidates = components.flatMap(({ name, singleton = {} }): [string, unknown][] => [
    [name, singleton],
    ...Object.entries(Object.getOwnPropertyDescriptors(singleton)).map(
      ([key, { value }]): [string, unknown] => [`${name}.${key}`, unwrapped(value)],
    ),
  ]);
  const names = new Map(
    candidates
      .toReversed()
      .flatMap(([name, value]) => (value instanceof AsyncLocalStorage ? [[value, name] as const] : [])),
  );
  return new Map([...names].map(([storage, name]) => [name, storage]));
}

/** The symbol under which nestjs-cls keeps its id. A nested `cls.run()` copies the store, and so needs the real key. */
function clsIdKeys(components: readonly Component[]): symbol[] {
  const cls = components.find(({ type }) => type?.name === 'ClsService')?.singleton as
    { runWith?(store: object, read: () => unknown): unknown; getId?(): unknown } | undefined;
  const key = cls?.runWith?.(new Proxy({}, { get: (_store, read) => read }), () => cls.getId?.());
  return typeof key === 'symbol' ? [key] : [];
}
