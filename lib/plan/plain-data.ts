import type { Json } from './json.js';

/** A value that has no faithful form as data: a function, a stream, a promise. */
export class UnserializableError extends TypeError {
  override readonly name = 'UnserializableError';
}

/** What to store of an object that is not plain: its fields and, if it is to be revived, what else that takes. */
export type Reduce = (instance: object) => Readonly<{ fields: readonly Property[]; traits?: unknown }>;

/** Makes an object that has been given its fields act as the original did. */
export type Revive = (instance: object, traits: unknown) => void;

export type Property = readonly [key: string, value: unknown];

/**
 * Writes a value as JSON that `decode` turns back. Dates, buffers, bigints, maps, sets and cycles survive. By default
 * class instances become plain objects. Every array in the output is `[tag, ...content]`.
 */
export function encode(
  value: unknown,
  reduce: Reduce = toPlainFields,
  seen = new Map<object, number>(),
): Json {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
  if (value === undefined) return ['undefined'];
  if (Object.is(value, -0)) return ['number', '-0'];
  if (typeof value === 'number') return Number.isFinite(value) ? value : ['number', String(value)];
  if (typeof value === 'bigint') return ['bigint', String(value)];
  if (typeof value !== 'object') throw new UnserializableError(`a ${typeof value}`);

  const tag = tagOf(value);
  if (tag === 'Date') return ['date', (value as Date).toJSON()];
  if (tag === 'URL') return ['url', (value as URL).href];
  if (tag === 'Uint8Array')
    return [
      'bytes',
      Buffer.from(value as Uint8Array).toString('base64'),
      ...(Buffer.isBuffer(value) ? [] : ['typed']),
    ];
  if (seen.has(value)) return ['ref', seen.get(value)!];
  seen.set(value, seen.size);

  const inner = (item: unknown): Json => encode(item, reduce, seen);
  if (tag === 'Array' || tag === 'Set')
    return [tag.toLowerCase(), ...Array.from(value as Iterable<unknown>, inner)];
  if (tag === 'Map') return ['map', ...[...(value as Map<unknown, unknown>)].flat().map(inner)];
  const isPlain = tag === 'Object' && prototypesOf(value).length === 0 && !hasToJson(value);
  const { fields, traits } = isPlain ? { fields: Object.entries(value), traits: undefined } : reduce(value);
  const object = Object.fromEntries(fields.map(([key, item]) => [key, inner(item)]));
  return traits === undefined ? object : ['instance', object, inner(traits)];
}

/** An instance's fields, and the simple values of its getters, such as `fullName`. */
export function toPlainFields(instance: object): ReturnType<Reduce> {
  if (tagOf(instance) !== 'Object') throw new UnserializableError(`a ${instance.constructor.name}`);
  assertNoStream(instance);
  const simple = getterValues(instance).filter(([, value]) =>
    ['string', 'number', 'boolean', 'bigint'].includes(typeof value),
  );
  return { fields: [...simple, ...Object.entries(instance)] };
}

export function assertNoStream(instance: object): void {
  if ('pipe' in instance && typeof instance.pipe === 'function')
    throw new UnserializableError(`a ${instance.constructor.name}`);
}

/** The tag is the same in every realm, which a prototype is not. */
export function tagOf(value: object): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

export function hasToJson(value: object): value is { toJSON(): unknown } {
  return 'toJSON' in value && typeof value.toJSON === 'function';
}

/** The prototypes of an object's classes, base class first, without `Object`'s. */
export function prototypesOf(value: object): object[] {
  const prototype = Object.getPrototypeOf(value) as object | null;
  return prototype && Object.getPrototypeOf(prototype) ? [...prototypesOf(prototype), prototype] : [];
}

/** What the getters of an instance's classes give. TypeORM's lazy relations are enumerable, and are left alone. */
export function getterValues(instance: object): Property[] {
  return prototypesOf(instance)
    .flatMap((prototype) => Object.entries(Object.getOwnPropertyDescriptors(prototype)))
    .flatMap(([name, descriptor]): Property[] => {
      try {
        return 'get' in descriptor && !descriptor.enumerable ? [[name, Reflect.get(instance, name)]] : [];
      } catch {
        // A getter may need a relation that was not loaded. Then the effect cannot be using it either.
        return [];
      }
    });
}

export function decode(json: Json, revive?: Revive, seen: object[] = []): unknown {
  if (json === null || typeof json !== 'object') return json;
  const inner = (item: Json): unknown => decode(item, revive, seen);
  const remember = <T extends object>(container: T): T => {
    seen.push(container);
    return container;
  };
  if (!Array.isArray(json)) {
    const object = remember({});
    for (const [key, item] of Object.entries(json)) {
      // Defined, not assigned, so that a key called "__proto__" stays a key.
      const value = inner(item);
      Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
    }
    return object;
  }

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
