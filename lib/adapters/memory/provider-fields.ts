import { AsyncLocalStorage } from 'node:async_hooks';
import { types } from 'node:util';
import { entryOf } from '../../plan/multimap.js';
import { prototypesOf } from '../../plan/plain-data.js';
import { currentContext } from '../../scope/context.js';
import { classSourceOf } from '../../scope/copyable.js';
import type { Scope } from '../../scope/scope.js';
import { membersIn } from './class-source.js';
import { shareLocks } from './hand-written-locks.js';
import { PrivateState, type Field } from './private-state.js';
import { releaseTimer } from './provider-timers.js';

/** What follows `this.name` where it is given a value. */
const ASSIGNMENT = String.raw`\s*(?:\+\+|--|(?:[-+*/]|\|\||&&|\?\?)?=(?!=))`;

/** Where an `EventEmitter` keeps its listeners, which other requests' events must reach. */
const EMITTER_FIELD = /^_(events|eventsCount|maxListeners)$/;

const states = new WeakMap<Scope, PrivateState>();

/** For a class whose fields can be missing: how each protected instance takes on a new one. */
const adders = new WeakMap<object, (name: string) => void>();

/**
 * Turns the data fields of the app's objects into accessors, which give each preview a private copy. An execution and
 * every other request get the real values.
 * An injected provider is left as it is, unless it is a bare map, set or array that `sharedState` does not list.
 */
export function protectFields(
  objects: readonly object[],
  providers: ReadonlySet<unknown>,
  sharedProviders: ReadonlySet<unknown>,
): void {
  const isDependency = (value: unknown): boolean =>
    value instanceof AsyncLocalStorage ||
    sharedProviders.has(value) ||
    (providers.has(value) && !(isCollection(value) && prototypesOf(value).length === 0));
  const stateOf = (scope: Scope): PrivateState =>
    entryOf(states, scope, () => new PrivateState(scope, isDependency));

  for (const holder of objects) {
    const [fields, shared] = [new Map<string, Field>(), new Set<string>()];
    const add = (name: string, value?: unknown): void => {
      const field = entryOf(fields, name, () => ({ value, isShared: shared.has(name) }));
      Object.defineProperty(holder, name, accessorOf(field, stateOf));
    };
    for (const [name, { value, writable, configurable, enumerable }] of Object.entries(
      Object.getOwnPropertyDescriptors(holder),
    ))
      if (
        writable &&
        configurable &&
        enumerable &&
        typeof value !== 'function' &&
        !isDependency(value) &&
        !EMITTER_FIELD.test(name)
      )
        add(name, value);
    catchNewFields(holder, (name) => {
      if (fields.has(name)) fields.get(name)!.value = undefined;
      add(name);
    });
    shareLocks(holder, (name) => {
      shared.add(name);
      if (fields.has(name)) fields.get(name)!.isShared = true;
    });
  }
}

function accessorOf(field: Field, stateOf: (scope: Scope) => PrivateState): PropertyDescriptor {
  /** A source really runs, so what it keeps for itself, such as a refreshed token, is real too. */
  const privateState = (): PrivateState | undefined => {
    const context = currentContext();
    if (context?.scope?.mode !== 'preview') return undefined;
    const state = stateOf(context.scope);
    return (field.isShared || context.outbound) && !state.has(field) ? undefined : state;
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

/**
 * A field that is declared with no value may not exist until it is assigned, and one that is deleted loses its accessor.
 * A setter on the class sees the next assignment.
 */
function catchNewFields(holder: object, add: (name: string) => void): void {
  const [source, prototype] = [classSourceOf(holder), Object.getPrototypeOf(holder) as object];
  const isDeleted = (name: string): boolean => source.includes(`delete this.${name}`);
  adders.set(holder, add);
  for (const name of membersIn(source, ASSIGNMENT)) {
    if (name in prototype || (name in holder && !isDeleted(name))) continue;
    Object.defineProperty(prototype, name, {
      configurable: true,
      set(this: object, value: unknown) {
        const addField = adders.get(this);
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
