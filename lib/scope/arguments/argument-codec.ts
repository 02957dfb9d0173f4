import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../../plan/json.js';
import {
  assertNoStream,
  decode,
  encode,
  getterValues,
  hasToJson,
  prototypesOf,
  tagOf,
  UnserializableError,
  type Property,
  type Reduce,
} from '../../plan/plain-data.js';
import type { Class, ClassRegistry } from './class-registry.js';

/** The methods that take no arguments, so that their answers can be stored in their place. */
const CONVERSIONS = ['toJSON', 'toString', 'valueOf'];

/** What is known of the code that will get a value. */
export interface Receiver {
  /** It only turns the value into JSON or text, as a queue does, and calls no other method. */
  readonly serializes?: boolean | undefined;
  /** Its source code. */
  readonly source?: string;
}

/** What an instance is stored with, beside its fields. */
interface Traits {
  readonly name: string;
  /** The registry's name for its class, or else a key that only this process knows. */
  readonly type: string;
  /** It has methods or getters that only its class can supply. */
  readonly needsType: boolean;
  readonly hiddenFields: readonly Property[];
  readonly getters: readonly Property[];
  readonly conversions: readonly Property[];
  readonly hasOwnConstructor: boolean;
}

/** A class that cannot be stored, with what to do about it. */
export class UnknownClassError extends UnserializableError {
  constructor(readonly className: string) {
    super(`an instance of ${className}, a class that a retry could not find`);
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
    return withinStack(() => encode(value, (instance) => this.#reduce(instance, receiver)));
  }

  decode(json: Json): unknown {
    return decode(json, (instance, traits) => this.#revive(instance, traits as Traits));
  }

  #reduce(instance: object, { serializes, source = '' }: Receiver): ReturnType<Reduce> {
    const prototype = Object.getPrototypeOf(instance) as object;
    const name = instance.constructor?.name ?? 'Object';
    // A class such as Decimal gives itself a tag. The language's own, such as Error, keep their state out of reach.
    if (tagOf(instance) !== 'Object' && !(Symbol.toStringTag in instance && hasToJson(instance)))
      throw new UnserializableError(`a ${name}`);
    assertNoStream(instance);

    const registered = prototypesOf(instance).length > 0 ? this.classes.nameOf(prototype) : undefined;
    const hasOwnConstructor = Object.hasOwn(instance, 'constructor');
    const traits = { name, type: registered ?? this.#localKeyOf(prototype), hasOwnConstructor: false };
    const own = Object.getOwnPropertyNames(instance)
      .filter((key) => key !== 'constructor' && !CONVERSIONS.includes(key))
      .map((key): Property => [key, Reflect.get(instance, key)]);
    const isVisible = ([key]: Property): boolean => Object.prototype.propertyIsEnumerable.call(instance, key);
    const [fields, hiddenFields] = [own.filter(isVisible), own.filter((field) => !isVisible(field))];
    const [getters, conversions] = [getterValues(instance), conversionsOf(instance)];
    const methods = methodsOf(instance);

    if (serializes) {
      const kept = hasToJson(instance) ? [] : fields;
      return {
        fields: kept,
        traits: { ...traits, needsType: false, hiddenFields: [], getters: [], conversions },
      };
    }
    if (registered && isRebuildable(instance, this.classes.find(registered)!, own, [getters, conversions])) {
      const needsType = methods.length + getters.length + conversions.length > 0;
      return {
        fields,
        traits: { ...traits, needsType, hasOwnConstructor, hiddenFields, getters: [], conversions: [] },
      };
    }
    if (methods.length > 0 && (registered || hasPrivateState(instance)))
      throw new UnserializableError(`an instance of ${name}, whose methods depend on private state`);
    if (methods.length > 0 || (!registered && testsFor(source, name))) throw new UnknownClassError(name);
    return { fields, traits: { ...traits, needsType: false, hiddenFields, getters, conversions } };
  }

  #revive(instance: object, traits: Traits): void {
    const { name, type, needsType, hasOwnConstructor, hiddenFields, getters, conversions } = traits;
    const found = this.#localPrototypes.has(type) ? undefined : this.classes.find(type);
    if (needsType && !found)
      throw new Error(
        `An argument is a ${name}, and this app has no such class. List it in PlannableModule's classes.`,
      );
    const prototype = (found?.prototype as object | undefined) ?? this.#localPrototypes.get(type)?.deref();
    Object.setPrototypeOf(instance, prototype ?? { [name]: class {} }[name]!.prototype);
    if (hasOwnConstructor) Reflect.set(instance, 'constructor', found);
    const answers = conversions.map(([key, answer]): Property => [key, () => answer]);
    for (const [key, value] of [...hiddenFields, ...getters, ...answers])
      Object.defineProperty(instance, key, { value, enumerable: false, writable: true, configurable: true });
  }

  #localKeyOf(prototype: object): string {
    if (!this.#localKeys.has(prototype)) {
      const key = randomUUID();
      this.#localKeys.set(prototype, key);
      this.#localPrototypes.set(key, new WeakRef(prototype));
    }
    return this.#localKeys.get(prototype)!;
  }
}

/** A getter may make a new instance of its own class each time, with no end. */
export function withinStack<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    throw error instanceof RangeError ? new UnserializableError('data that is nested without end') : error;
  }
}

/** The answers of the conversions that an instance does not simply inherit from `Object`. */
function conversionsOf(instance: object): Property[] {
  const owners = [instance, ...prototypesOf(instance)];
  return CONVERSIONS.filter((key) => owners.some((owner) => Object.hasOwn(owner, key))).flatMap(
    (key): Property[] => {
      try {
        return [[key, (Reflect.get(instance, key) as () => unknown).call(instance)]];
      } catch {
        // Some classes forbid a conversion, such as valueOf, by throwing.
        return [];
      }
    },
  );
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

/** Whether an instance's class and its fields are all that there is to it. */
function isRebuildable(
  instance: object,
  type: Class,
  fields: readonly Property[],
  answers: readonly Property[][],
): boolean {
  const ownConstructor = Object.hasOwn(instance, 'constructor') ? instance.constructor : undefined;
  if ((ownConstructor && ownConstructor !== type) || hasPrivateState(instance)) return false;
  const descriptors = fields.map(([key]) => [key, Object.getOwnPropertyDescriptor(instance, key)!] as const);
  const twin = Object.create(type.prototype as object, Object.fromEntries(descriptors)) as object;
  if (ownConstructor) Reflect.set(twin, 'constructor', ownConstructor);
  // A getter may read the clock, so only whether it answers is compared.
  const [getters, conversions] = answers as [Property[], Property[]];
  const answered = (values: readonly Property[]): unknown[] =>
    values.map(([key, value]) => [key, typeof value]);
  return isDeepStrictEqual(
    answered([...getters, ...conversions]),
    answered([...getterValues(twin), ...conversionsOf(twin)]),
  );
}

/** `#private` fields, as they are written or as compilers rewrite them, and fields under symbols. */
function hasPrivateState(instance: object): boolean {
  return (
    Object.getOwnPropertySymbols(instance).length > 0 ||
    prototypesOf(instance).some(({ constructor }) =>
      /this\.#|PrivateField|_private_field|__privateGet/.test(String(constructor)),
    )
  );
}

/** Whether source code has `instanceof` with a class of this name. */
function testsFor(source: string, name: string): boolean {
  return [...source.matchAll(/\binstanceof\s+([\w$.]+)/g)].some(
    ([, type]) => type!.split('.').at(-1) === name && name !== 'Object',
  );
}
