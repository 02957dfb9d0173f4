import type { Json } from './json.js';
import { SharedClass } from './shared-class.js';

/** A value that has no faithful form as data: a function, a stream, a promise. */
@SharedClass('UnserializableError')
export class UnserializableError extends TypeError {
  override readonly name = 'UnserializableError';
}

/** What to store of an object that is not plain: its fields and, if it is to be revived, what else that takes. */
export type Reduce = (instance: object) => Readonly<{ fields: readonly Property[]; traits?: unknown }>;

/** Makes an object that has been given its fields act as the original did. */
export type Revive = (instance: object, traits: unknown) => void;

export type Property = readonly [key: string, value: unknown];

interface BuiltIn {
  /** How many prototypes a value of this type has below `Object`'s. Any others belong to subclasses. */
  readonly depth: number;
  /** Copies the contents without calling a method that a subclass could override. */
  readonly copy: (value: never) => object;
}

/** The built-in types whose contents can be stored, by their tag. */
const BUILT_INS: Readonly<Record<string, BuiltIn>> = {
  Array: { depth: 1, copy: (array) => [...Array.prototype.values.call(array)] },
  Set: { depth: 1, copy: (set) => new Set(Set.prototype.values.call(set)) },
  Map: { depth: 1, copy: (map) => new Map(Map.prototype.entries.call(map)) },
  Date: { depth: 1, copy: (date) => new Date(date) },
  URL: { depth: 1, copy: (url) => new URL(URL.prototype.toString.call(url)) },
  Uint8Array: { depth: 2, copy: (bytes) => new Uint8Array(bytes) },
};
const BUFFER: BuiltIn = { depth: 3, copy: (bytes: Uint8Array) => Buffer.from(new Uint8Array(bytes)) };

/**
 * Writes a value as JSON that `decode` turns back. Dates, buffers, bigints, maps, sets and cycles survive. Without
 * `reduce`, an instance becomes a plain object, or the built-in type that its class extends. Every array in the output
 * is `[tag, ...content]`.
 */
export function encode(value: unknown, reduce?: Reduce, seen = new Map<object, number>()): Json {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
  if (value === undefined) return ['undefined'];
  if (Object.is(value, -0)) return ['number', '-0'];
  if (typeof value === 'number') return Number.isFinite(value) ? value : ['number', String(value)];
  if (typeof value === 'bigint') return ['bigint', String(value)];
  if (typeof value !== 'object') throw new UnserializableError(`a ${typeof value}`);

  if (seen.has(value)) return ['ref', seen.get(value)!];

  const inner = (item: unknown): Json => encode(item, reduce, seen);
  const contents = contentsOf(value);
  if (contents && !(reduce && isExtended(value))) {
    if (['Array', 'Set', 'Map'].includes(tagOf(contents))) seen.set(value, seen.size);
    return encodeContents(contents, inner);
  }
  seen.set(value, seen.size);
  const base = contents && encodeContents(contents, inner);
  const { fields, traits } = isPlain(value)
    ? { fields: Object.entries(value), traits: undefined }
    : (reduce ?? toPlainFields)(value);
  const object = Object.fromEntries(fields.map(([key, item]) => [key, inner(item)]));
  if (base) return ['extended', base, object, inner(traits)];
  return traits === undefined ? object : ['instance', object, inner(traits)];
}

function encodeContents(contents: object, inner: (item: unknown) => Json): Json {
  if (contents instanceof Date) return ['date', contents.toJSON()];
  if (contents instanceof URL) return ['url', contents.href];
  if (contents instanceof Map) return ['map', ...[...contents].flat().map(inner)];
  if (Buffer.isBuffer(contents)) return ['bytes', contents.toString('base64')];
  if (contents instanceof Uint8Array) return ['bytes', Buffer.from(contents).toString('base64'), 'typed'];
  return [tagOf(contents).toLowerCase(), ...Array.from(contents as Iterable<unknown>, inner)];
}

function builtInOf(value: object): BuiltIn | undefined {
  return Buffer.isBuffer(value) ? BUFFER : BUILT_INS[tagOf(value)];
}

/** An array, set, map, date, URL or buffer, copied without its subclass and its fields. Undefined for other objects. */
export function contentsOf(value: object): object | undefined {
  try {
    return builtInOf(value)?.copy(value as never);
  } catch {
    // It only has the tag of a built-in type.
    return undefined;
  }
}

/** Whether a built-in value has a subclass or fields. Listing a buffer's fields would list every byte. */
function isExtended(value: object): boolean {
  // Fake timers replace `Date` with a subclass, whose instances have a `constructor` field.
  if (Object.getPrototypeOf(value) === Date.prototype)
    return fieldNamesOf(value).some((name) => name !== 'constructor');
  if (prototypesOf(value).length > 0) return true;
  return ArrayBuffer.isView(value) ? Object.hasOwn(value, 'toJSON') : fieldNamesOf(value).length > 0;
}

export function isPlain(value: object): boolean {
  return tagOf(value) === 'Object' && prototypesOf(value).length === 0 && !hasToJson(value);
}

/** The names of an object's own properties, without the indexes and the length of an array or a buffer. */
export function fieldNamesOf(value: object): string[] {
  const names = Object.getOwnPropertyNames(value);
  const isIndexed = Array.isArray(value) || ArrayBuffer.isView(value);
  return isIndexed ? names.filter((name) => !/^(\d+|length)$/.test(name)) : names;
}

export function isEnumerable(object: object, key: PropertyKey): boolean {
  return Object.prototype.propertyIsEnumerable.call(object, key);
}

/** An instance's fields, and the simple values of its getters, such as `fullName`. */
export function toPlainFields(instance: object): ReturnType<Reduce> {
  if (tagOf(instance) !== 'Object' && !contentsOf(instance))
    throw new UnserializableError(`a ${instance.constructor.name}`);
  assertNoStream(instance);
  const simple = getterValues(instance).filter(([, value]) =>
    ['string', 'number', 'boolean', 'bigint'].includes(typeof value),
  );
  const names = fieldNamesOf(instance).filter((name) => isEnumerable(instance, name));
  return { fields: [...simple, ...names.map((name): Property => [name, Reflect.get(instance, name)])] };
}

export function assertNoStream(instance: object): void {
  if ('pipe' in instance && typeof instance.pipe === 'function')
    throw new UnserializableError(`a ${instance.constructor.name}`);
}

/** A value's built-in type, such as `Date`. Unlike `instanceof`, it works for a value from another realm. */
export function tagOf(value: object): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

export function hasToJson(value: object): value is { toJSON(): unknown } {
  return 'toJSON' in value && typeof value.toJSON === 'function';
}

/** Every prototype of an object, `Object`'s first. It reads no property, so it is safe on a provider that is a proxy. */
export function prototypeChain(value: object): object[] {
  const prototype = Object.getPrototypeOf(value) as object | null;
  return prototype ? [...prototypeChain(prototype), prototype] : [];
}

/** The prototypes of an object's classes, base class first, without those of `Object` and the built-in types. */
export function prototypesOf(value: object): object[] {
  return prototypeChain(value).slice(1 + (builtInOf(value)?.depth ?? 0));
}

/** What the getters of an instance's classes give. TypeORM's lazy relations are enumerable, and are left alone. */
export function getterValues(instance: object): Property[] {
  const names = prototypesOf(instance)
    .flatMap((prototype) => Object.entries(Object.getOwnPropertyDescriptors(prototype)))
    .flatMap(([name, descriptor]) => ('get' in descriptor && !descriptor.enumerable ? [name] : []));
  // A getter may throw because a relation was not loaded. Then the effect cannot be using it either.
  return readEach(names, (name) => Reflect.get(instance, name));
}

/** Pairs each name with what `read` returns, and leaves out those for which it throws. */
export function readEach(names: readonly string[], read: (name: string) => unknown): Property[] {
  return names.flatMap((name): Property[] => {
    try {
      return [[name, read(name)]];
    } catch {
      return [];
    }
  });
}

/** Reverses `encode`. */
export function decode(json: Json, revive?: Revive, seen: object[] = []): unknown {
  if (json === null || typeof json !== 'object') return json;
  const inner = (item: Json): unknown => decode(item, revive, seen);
  const remember = <T extends object>(container: T): T => {
    seen.push(container);
    return container;
  };
  const withFields = (object: object, fields: Json): object => {
    for (const [key, item] of Object.entries(fields as Record<string, Json>)) {
      // Defined, not assigned, so that a key called "__proto__" stays a key.
      const value = inner(item);
      Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
    }
    return object;
  };
  if (!Array.isArray(json)) return withFields(remember({}), json);

  const [tag, ...content] = json as Json[];
  const text = content[0] as string;
  switch (tag) {
    case 'number':
      return Number(text);
    case 'bigint':
      return BigInt(text);
    case 'date':
      return new Date(text ?? NaN);
    case 'url':
      return new URL(text);
    case 'bytes':
      return content[1] ? new Uint8Array(Buffer.from(text, 'base64')) : Buffer.from(text, 'base64');
    case 'instance': {
      const [instance, traits] = content.map(inner);
      revive?.(instance as object, traits);
      return instance;
    }
    case 'extended': {
      // A plain date, URL or buffer takes no place in `seen`, but an extended one does.
      const at = seen.length;
      const instance = (seen[at] = inner(content[0]!) as object);
      withFields(instance, content[1]!);
      const traits = inner(content[2]!);
      revive?.(instance, traits);
      return instance;
    }
    case 'ref':
      return seen[Number(text)];
    case 'array': {
      const array = remember<unknown[]>([]);
      for (const item of content) array.push(inner(item));
      return array;
    }
    case 'set': {
      const set = remember(new Set());
      for (const item of content) set.add(inner(item));
      return set;
    }
    case 'map': {
      const map = remember(new Map());
      for (let at = 0; at < content.length; at += 2) map.set(inner(content[at]!), inner(content[at + 1]!));
      return map;
    }
    default:
      return undefined;
  }
}
