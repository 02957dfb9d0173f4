import { types } from 'node:util';
import { entryOf } from '../../plan/multimap.js';
import { sourceOf, type Functions } from './functions.js';
import type { Inspector } from './inspector.js';

/** What an object holds, by property name, index or key. */
export type Slots = Map<unknown, unknown>;

type Property = Readonly<{ get?: (this: object) => unknown; value?: unknown }>;

/** A plain object with this many functions, none of them the app's, is a package's exports or one of its clients. */
const PACKAGE_FUNCTIONS = 3;
const FUNCTION_PROPERTIES: readonly unknown[] = ['length', 'name', 'prototype', 'arguments', 'caller'];

/** Reads the state that an object holds for the app, and leaves out what packages keep for themselves. */
export class Contents {
  readonly #isLeftOut = new WeakMap<object, boolean>();
  readonly #hasPrivateFields = new WeakMap<object, boolean>();

  constructor(
    private readonly inspector: Inspector,
    private readonly functions: Functions,
  ) {}

  /** Undefined if none of it is the app's. */
  of(value: object): Slots | undefined {
    if (Array.isArray(value)) return new Map(value.entries());
    if (types.isDate(value)) return new Map([['time', value.getTime()]]);
    const entries = entriesOf(value);
    if (entryOf(this.#isLeftOut, value, () => isLogger(value) || this.#isPackageObject(value)))
      return undefined;
    const type = typeof value === 'function' ? value : classOf(value);
    if (!isPlain(value) && !this.functions.isApps(type)) return entries ?? storedIn(value);
    const fields = type && this.#usesPrivateFields(type) ? this.inspector.privateFieldsOf(value) : [];
    return new Map([...this.#propertiesOf(value), ...fields, ...(entries ?? [])]);
  }

  *#propertiesOf(value: object): Generator<[unknown, unknown]> {
    const isExports = Object.hasOwn(value, '__esModule');
    for (const key of Reflect.ownKeys(value)) {
      if (typeof value === 'function' && FUNCTION_PROPERTIES.includes(key)) continue;
      const { get, value: held } = Reflect.getOwnPropertyDescriptor(value, key) as Property;
      // Other getters may compute or change something. The library's stand for a provider's fields.
      const isField = get && (isExports || this.functions.originOf(get) === 'library');
      yield [key, isField ? get.call(value) : (get ?? held)];
    }
  }

  /** It stops early, since a package may load code for each of its exports that is read. */
  #isPackageObject(value: object): boolean {
    if (!isPlain(value)) return false;
    let count = 0;
    for (const [, member] of this.#propertiesOf(value)) {
      if (this.functions.isApps(member)) return false;
      if (typeof member === 'function' && ++count > 3 * PACKAGE_FUNCTIONS) break;
    }
    return count >= PACKAGE_FUNCTIONS;
  }

  #usesPrivateFields(type: unknown): boolean {
    if (!this.functions.isApps(type)) return false;
    return entryOf(
      this.#hasPrivateFields,
      type as object,
      () => sourceOf(type as object).includes('.#') || this.#usesPrivateFields(Object.getPrototypeOf(type)),
    );
  }
}

export function classOf(value: object): object | undefined {
  const type: unknown = (Object.getPrototypeOf(value) as object | null)?.constructor;
  return typeof type === 'function' ? type : undefined;
}

/** Compares no prototypes, since jest gives a test file its own `Object`. */
function isPlain(value: object): boolean {
  const prototype = Object.getPrototypeOf(value) as object | null;
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function entriesOf(value: object): Slots | undefined {
  if (types.isMap(value)) return new Map(Map.prototype.entries.call(value));
  return types.isSet(value) ? new Map(Set.prototype.entries.call(value)) : undefined;
}

function isLogger(value: object): boolean {
  return hasMethods(value, 'warn', 'error') && (hasMethods(value, 'log') || hasMethods(value, 'info'));
}

/** What the app has put in a package's container: an LRU cache, node-cache or a `BehaviorSubject`. */
function storedIn(value: object): Slots | undefined {
  if (hasMethods(value, 'getValue', 'next')) return new Map([['value', Reflect.get(value, '_value')]]);
  if (!hasMethods(value, 'get', 'set', 'has')) return undefined;
  if (hasMethods(value, Symbol.iterator)) return new Map(value as Iterable<[unknown, unknown]>);
  return hasMethods(value, 'flushAll') ? new Map([['data', Reflect.get(value, 'data')]]) : undefined;
}

function hasMethods(value: object, ...names: PropertyKey[]): boolean {
  return names.every((name) => typeof Reflect.get(value, name) === 'function');
}
