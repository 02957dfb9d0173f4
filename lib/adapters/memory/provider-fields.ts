import { AsyncLocalStorage } from 'node:async_hooks';
import { types } from 'node:util';
import { isObservable } from 'rxjs';
import { entryOf } from '../../plan/multimap.js';
import { prototypesOf } from '../../plan/plain-data.js';
import { unwrapped } from '../../plan/proxy-target.js';
import { currentContext } from '../../scope/context.js';
import { classSourceOf, isHelper } from '../../scope/copyable.js';
import { deferBatchingWriter } from './batching-writers.js';
import { membersIn, methodSourcesOf } from './class-source.js';
import { mayParkCallers, shareLocks } from './hand-written-locks.js';
import { protectEntries } from './map-providers.js';
import { PrivateState, type Field, type Sharing } from './private-state.js';
import { releaseTimer } from './provider-timers.js';

/** What follows `this.name` where it is given a value. */
const ASSIGNMENT = String.raw`\s*(?:\+\+|--|(?:[-+*/]|\|\||&&|\?\?)?=(?!=))`;

/** Where an `EventEmitter` keeps its listeners, which other requests' events must reach. */
const EMITTER_FIELD = /^_(events|eventsCount|maxListeners)$/;

const NO_FIELD = /^$/;

interface Accessor extends PropertyDescriptor {
  readonly get: () => unknown;
}

/** The long-lived objects in which an app keeps state. */
export interface AppObjects {
  /** Every one of them, the framework's too. */
  readonly all: readonly object[];
  /** Those that are listed in `sharedState`. */
  readonly shared: readonly object[];
  /** Those whose fields a preview must leave as they were. */
  readonly guarded: readonly object[];
  /** Those of `guarded` that are no controllers. */
  readonly services: readonly object[];
}

/** The objects whose fields are accessors, each with a function that takes on a new field. */
const protectedObjects = new WeakMap<object, (name: string) => void>();

/**
 * Turns the data fields of an app's objects into accessors, which give each preview a private copy. An execution and
 * every other request get the real values.
 */
export class ProviderFields {
  readonly #providers = new WeakSet<object>();
  readonly #shared = new WeakSet<object>();

  protectAll({ all, shared, guarded, services }: AppObjects): void {
    for (const provider of all) this.#providers.add(provider);
    for (const provider of shared) this.#shared.add(provider);
    const isService = new Set(services);
    for (const holder of guarded) this.#protect(holder, isService.has(holder));
  }

  /** An injected provider is left as it is, unless it is a bare map, set or array that `sharedState` does not list. */
  #isDependency(held: unknown): boolean {
    const value = unwrapped(held);
    if (typeof value !== 'object' || value === null) return false;
    if (value instanceof AsyncLocalStorage || this.#shared.has(value)) return true;
    return this.#providers.has(value) && !(isCollection(value) && prototypesOf(value).length === 0);
  }

  /** For what a field holds and no preview can copy: a helper object is treated as a provider is, where it stands. */
  #protectInPlace(value: unknown): void {
    if (this.#isDependency(value)) return;
    // A lock of any design works only if all of its fields are shared.
    if (isHelper(value)) this.#protect(value, true, mayParkCallers(value) ? NO_FIELD : undefined);
    else if (isObservable(value) && Object.hasOwn(value, '_value')) this.#protect(value, false, /^_value$/);
  }

  #protect(holder: object, mayBatch: boolean, only?: RegExp): void {
    if (protectedObjects.has(holder)) return;
    const [fields, lockFields] = [new Map<string, Field>(), shareLocks(holder)];
    const add = (name: string, value?: unknown): void => {
      const field = Object.assign(
        entryOf(fields, name, () => ({ value })),
        { value },
      );
      Object.defineProperty(
        holder,
        name,
        this.#accessorOf(field, () => lockFields.has(name)),
      );
    };
    protectedObjects.set(holder, add);
    const reassigned = membersIn([...methodSourcesOf(holder).values()].join('\n'), ASSIGNMENT);
    const descriptors = Object.entries(Object.getOwnPropertyDescriptors(holder));
    if (mayBatch) deferBatchingWriter(holder, lockFields);
    for (const [name, { value, writable, configurable, enumerable }] of descriptors) {
      if (!writable || !configurable || !enumerable || EMITTER_FIELD.test(name) || only?.test(name) === false)
        continue;
      if (typeof value === 'function' ? !reassigned.has(name) : this.#isDependency(value)) continue;
      add(name, value);
      const isSmall = types.isMap(value) && value.size <= 100;
      for (const held of isSmall ? value.values() : [value]) this.#protectInPlace(held);
    }
    if (only) return;
    catchNewFields(holder);
    if (types.isMap(holder)) protectEntries(holder, (field) => this.#accessorOf(field, () => false).get);
  }

  #accessorOf(field: Field, isShared: () => boolean): Accessor {
    /** A source really runs, so what it keeps for itself, such as a refreshed token, is real too. */
    const privateState = (): PrivateState | undefined => {
      const context = currentContext();
      if (context?.scope?.mode !== 'preview') return undefined;
      const state = PrivateState.of(context.scope, this.#sharing);
      return (isShared() || context.outbound) && !state.has(field) ? undefined : state;
    };
    return {
      enumerable: true,
      configurable: true,
      get: (): unknown => {
        const state = privateState();
        return state ? state.read(field) : field.value;
      },
      set: (value: unknown): void => {
        releaseTimer(value);
        const state = privateState();
        if (state) state.write(field, value);
        else field.value = value;
      },
    };
  }

  readonly #sharing: Sharing = {
    isDependency: (instance) => this.#isDependency(instance),
    onUncopied: (instance) => this.#protectInPlace(instance),
  };
}

/**
 * A field that is declared with no value may not exist until it is assigned, and one that is deleted loses its accessor.
 * A setter on the class sees the next assignment.
 */
function catchNewFields(holder: object): void {
  const [source, prototype] = [classSourceOf(holder), Object.getPrototypeOf(holder) as object];
  const isDeleted = (name: string): boolean => source.includes(`delete this.${name}`);
  for (const name of membersIn(source, ASSIGNMENT)) {
    if (name in prototype || (name in holder && !isDeleted(name))) continue;
    Object.defineProperty(prototype, name, {
      configurable: true,
      set(this: object, value: unknown) {
        const addField = protectedObjects.get(unwrapped(this));
        if (addField) addField(name);
        else Object.defineProperty(this, name, { writable: true, enumerable: true, configurable: true });
        Reflect.set(this, name, value);
      },
    });
  }
}

function isCollection(value: unknown): value is object {
  return Array.isArray(value) || types.isMap(value) || types.isSet(value);
}
