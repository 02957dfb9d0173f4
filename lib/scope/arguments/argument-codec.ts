import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../../plan/json.js';
import { entryOf } from '../../plan/multimap.js';
import {
  assertNoStream,
  contentsOf,
  decode,
  encode,
  fieldNamesOf,
  getterValues,
  hasToJson,
  isEnumerable,
  prototypesOf,
  readEach,
  tagOf,
  UnserializableError,
  type Property,
  type Reduce,
} from '../../plan/plain-data.js';
import { SharedClass } from '../../plan/shared-class.js';
import type { Class, ClassRegistry } from './class-registry.js';
import { hasPrivateFields } from './private-fields.js';

/** The standard conversion methods. They take no arguments, so their results can be stored in their place. */
const CONVERSIONS = ['toJSON', 'toString', 'valueOf'];

/** What is known of the code that will get a value. */
export interface Receiver {
  /** It only turns the value into JSON or text, as a queue does, and calls no other method. */
  readonly serializes?: boolean | undefined;
  /**
   * It is a `@Source`, so nothing is committed if it fails when it is called again. It may be given an instance without
   * the methods that its code does not call.
   */
  readonly onlyReads?: boolean;
  /** Its source code. */
  readonly source?: string;
}

/** What an instance is stored with, beside its fields. */
interface Traits {
  readonly name: string;
  /** The registry's name for its class, or else a key that only this process knows, or empty for neither. */
  readonly type: string;
  /** True if it has methods or getters that only its class can supply. */
  readonly needsType: boolean;
  /** Its own properties that are not enumerable. */
  readonly hiddenFields: readonly Property[];
  readonly getters: readonly Property[];
  readonly conversions: readonly Property[];
  readonly hasOwnConstructor: boolean;
  /** The methods that a `@Source`'s argument is stored without. Calling one throws. */
  readonly missingMethods?: readonly string[];
}

/** A class that cannot be stored, with what to do about it. */
@SharedClass('UnknownClassError')
export class UnknownClassError extends UnserializableError {
  readonly repair: string;

  constructor(className: string) {
    super(`an instance of ${className}, a class that a retry could not find`);
    this.repair = `Add classes: [${className}] to PlannableModule's options, or pass plain data.`;
  }
}

/**
 * Stores the arguments of a call so that it can be made later, in any process, as it would have been made on the spot.
 * An instance gets its class back if the registry knows it. Otherwise it keeps what its getters and conversions gave.
 */
export class ArgumentCodec {
  readonly #localKeys = new WeakMap<object, string>();
  readonly #localPrototypes = new Map<string, WeakRef<object>>();

  constructor(private readonly classes: ClassRegistry) {}

  /** Throws `UnserializableError` for a value that would not come back acting the same. */
  encode(value: unknown, receiver: Receiver = {}): Json {
    return catchingOverflow(() => encode(value, (instance) => this.#reduce(instance, receiver)));
  }

  decode(json: Json): unknown {
    return decode(json, (instance, traits) => this.#revive(instance, traits as Traits));
  }

  #reduce(instance: object, { serializes, onlyReads, source = '' }: Receiver): ReturnType<Reduce> {
    const prototype = Object.getPrototypeOf(instance) as object;
    const name = instance.constructor?.name ?? 'Object';
    // A class such as Decimal gives itself a tag. Built-in types such as Error keep their state out of reach.
    const hasOwnTag = Symbol.toStringTag in instance && hasToJson(instance);
    if (tagOf(instance) !== 'Object' && !hasOwnTag && !contentsOf(instance))
      throw new UnserializableError(`a ${name}`);
    assertNoStream(instance);

    const hasClass = prototypesOf(instance).length > 0;
    const registered = hasClass ? this.classes.nameOf(prototype) : undefined;
    const own = fieldNamesOf(instance)
      .filter((key) => key !== 'constructor' && !CONVERSIONS.includes(key))
      .map((key): Property => [key, Reflect.get(instance, key)]);
    const fields = own.filter(([key]) => isEnumerable(instance, key));
    const traits: Traits = {
      name,
      // Two reads of a source are matched by their stored arguments, which must be equal in every process.
      type: registered ?? (onlyReads ? '' : this.#localKeyOf(prototype)),
      needsType: false,
      hasOwnConstructor: false,
      hiddenFields: own.filter(([key]) => !isEnumerable(instance, key)),
      getters: getterValues(instance),
      conversions: conversionsOf(instance, serializes),
    };
    if (serializes)
      return {
        fields: hasToJson(instance) ? [] : fields,
        traits: { ...traits, hiddenFields: [], getters: [] },
      };

    const methods = methodsOf(instance);
    const hasComputedValues = traits.getters.length + traits.conversions.length > 0;
    if (registered && isRebuildable(instance, this.classes.find(registered)!, traits)) {
      const needsType = methods.length > 0 || hasComputedValues;
      const hasOwnConstructor = Object.hasOwn(instance, 'constructor');
      return { fields, traits: { ...traits, needsType, hasOwnConstructor, getters: [], conversions: [] } };
    }
    const missingMethods = methods.filter((key) => typeof key === 'string');
    const needsMethods = onlyReads
      ? missingMethods.some((method) => source.includes(`.${method}(`))
      : methods.length > 0;
    // An array's filter and slice make new instances of its class, which stored results do not cover.
    const needsClass =
      needsMethods || (!onlyReads && hasClass && hasComputedValues && Array.isArray(instance));
    if (needsClass && (registered || hasPrivateState(instance)))
      throw new UnserializableError(`an instance of ${name}, whose methods depend on private state`);
    if (needsClass || (hasClass && !registered && usesInstanceof(source, name)))
      throw new UnknownClassError(name);
    return { fields, traits: missingMethods.length > 0 ? { ...traits, type: '', missingMethods } : traits };
  }

  #revive(instance: object, traits: Traits): void {
    const { name, type, needsType, hasOwnConstructor, hiddenFields, getters, conversions } = traits;
    const found = this.#localPrototypes.has(type) ? undefined : this.classes.find(type);
    if (needsType && !found) throwUnknownClass(name);
    const prototype = (found?.prototype as object | undefined) ?? this.#localPrototypes.get(type)?.deref();
    Object.setPrototypeOf(instance, prototype ?? standInPrototype(instance, traits));
    if (hasOwnConstructor) Reflect.set(instance, 'constructor', found);
    const replacements = conversions.map(([key, result]): Property => [key, () => result]);
    for (const [key, value] of [...hiddenFields, ...getters, ...replacements])
      Object.defineProperty(instance, key, { value, enumerable: false, writable: true, configurable: true });
  }

  #localKeyOf(prototype: object): string {
    return entryOf(this.#localKeys, prototype, () => {
      const key = randomUUID();
      this.#localPrototypes.set(key, new WeakRef(prototype));
      return key;
    });
  }
}

/** Turns a stack overflow into `UnserializableError`. A getter may return a new instance of its own class each time. */
export function catchingOverflow<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof RangeError ? new UnserializableError('data that is nested without end') : error;
  }
}

/** Takes the place of a class that this process does not have: it has the same name and built-in base type. */
function standInPrototype(instance: object, { name, missingMethods = [] }: Traits): object {
  const { prototype } = { [name]: class {} }[name]!;
  for (const method of missingMethods)
    Object.defineProperty(prototype, method, { value: () => throwUnknownClass(name), configurable: true });
  return Object.setPrototypeOf(prototype, Object.getPrototypeOf(instance) as object) as object;
}

function throwUnknownClass(name: string): never {
  throw new Error(
    `An argument is a ${name}, and this app has no such class. List it in PlannableModule's classes.`,
  );
}

/** What the conversions of an instance and its classes return. `withJson` adds a built-in `toJSON`, as of a date. */
function conversionsOf(instance: object, withJson = false): Property[] {
  const owners = [instance, ...prototypesOf(instance)];
  const keys = CONVERSIONS.filter(
    (key) => (withJson && key === 'toJSON') || owners.some((owner) => Object.hasOwn(owner, key)),
  );
  // Some classes forbid a conversion, such as valueOf, by throwing.
  return readEach(keys, (key) => (Reflect.get(instance, key) as () => unknown).call(instance));
}

function methodsOf(instance: object): (string | symbol)[] {
  return prototypesOf(instance).flatMap((prototype) =>
    Reflect.ownKeys(prototype).filter(
      (key) =>
        typeof Object.getOwnPropertyDescriptor(prototype, key)!.value === 'function' &&
        ![...CONVERSIONS, 'constructor', Symbol.for('nodejs.util.inspect.custom')].includes(key),
    ),
  );
}

/** Whether a copy made from an instance's class and fields alone would act as the instance does. */
function isRebuildable(instance: object, type: Class, { getters, conversions }: Traits): boolean {
  if (Object.hasOwn(instance, 'constructor') && instance.constructor !== type) return false;
  if (hasPrivateState(instance)) return false;
  const copy = shallowCopy(instance);
  for (const key of CONVERSIONS) Reflect.deleteProperty(copy, key);
  // A getter may read the clock, so only the type of what it returns is compared.
  const typesOf = (values: readonly Property[]): unknown[] =>
    values.map(([key, value]) => [key, typeof value]);
  return isDeepStrictEqual(
    typesOf([...getters, ...conversions]),
    typesOf([...getterValues(copy), ...conversionsOf(copy)]),
  );
}

/** A copy with the same class, own properties and built-in contents. It has no `#private` fields. */
export function shallowCopy(instance: object): object {
  const prototype = Object.getPrototypeOf(instance) as object | null;
  const copy = Object.setPrototypeOf(contentsOf(instance) ?? {}, prototype) as object;
  return Object.defineProperties(copy, Object.getOwnPropertyDescriptors(instance));
}

/** Whether an instance has fields that are not stored: `#private` ones, or ones under symbols. */
function hasPrivateState(instance: object): boolean {
  return Object.getOwnPropertySymbols(instance).length > 0 || hasPrivateFields(instance);
}

/** Whether source code has `instanceof` with a class of this name. */
function usesInstanceof(source: string, name: string): boolean {
  return [...source.matchAll(/\binstanceof\s+([\w$.]+)/g)].some(
    ([, type]) => type!.split('.').at(-1) === name,
  );
}
