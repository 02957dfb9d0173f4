import type { Json } from './json.js';

/** A value that has no faithful form as data: a function, a stream, a promise. */
export class UnserializableError extends TypeError {
  override readonly name = 'UnserializableError';
}

/**
 * Writes a value as JSON that `decode` turns back into plain data. Dates, buffers, bigints, maps, sets and
 * cycles survive; class instances become plain objects. Every array in the output is `[tag, ...content]`.
 */
export function encode(value: unknown, seen = new Map<object, number>()): Json {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return value;
  if (value === undefined) return ['undefined'];
  if (Object.is(value, -0)) return ['number', '-0'];
  if (typeof value === 'number') return Number.isFinite(value) ? value : ['number', String(value)];
  if (typeof value === 'bigint') return ['bigint', String(value)];
  if (typeof value !== 'object') throw new UnserializableError(`a ${typeof value}`);

  // The tag is the same in every realm, which a prototype is not.
  const tag = Object.prototype.toString.call(value).slice(8, -1);
  if (tag === 'Date') return ['date', (value as Date).toJSON()];
  if (tag === 'URL') return ['url', (value as URL).href];
  if (tag === 'Uint8Array') return ['bytes', Buffer.from(value as Uint8Array).toString('base64')];
  if (seen.has(value)) return ['ref', seen.get(value)!];
  seen.set(value, seen.size);

  if (tag === 'Array' || tag === 'Set') {
    return [tag.toLowerCase(), ...Array.from(value as Iterable<unknown>, (item) => encode(item, seen))];
  }
  if (tag === 'Map')
    return ['map', ...[...(value as Map<unknown, unknown>)].flat().map((item) => encode(item, seen))];
  if (tag !== 'Object' || ('pipe' in value && typeof value.pipe === 'function'))
    throw new UnserializableError(`a ${value.constructor.name}`);
  return Object.fromEntries(
    [...computedProperties(value), ...Object.entries(value)].map(([key, item]) => [key, encode(item, seen)]),
  );
}

/** The simple values of a class's getters, such as `fullName`. TypeORM's lazy relations are enumerable, and are left alone. */
function computedProperties(
  instance: object,
  prototype = Object.getPrototypeOf(instance) as object | null,
): [string, unknown][] {
  const parent = prototype && (Object.getPrototypeOf(prototype) as object | null);
  if (!prototype || !parent) return [];
  const own = Object.entries(Object.getOwnPropertyDescriptors(prototype)).flatMap(
    ([name, descriptor]): [string, unknown][] => {
      try {
        const value: unknown =
          descriptor.get && !descriptor.enumerable ? descriptor.get.call(instance) : undefined;
        return ['string', 'number', 'boolean', 'bigint'].includes(typeof value) ? [[name, value]] : [];
      } catch {
        // A getter may need a relation that was not loaded. Then the effect cannot be using it either.
        return [];
      }
    },
  );
  return [...computedProperties(instance, parent), ...own];
}

export function decode(json: Json, seen: object[] = []): unknown {
  if (json === null || typeof json !== 'object') return json;
  const remember = <T extends object>(container: T): T => {
    seen.push(container);
    return container;
  };
  if (!Array.isArray(json)) {
    const object = remember({});
    for (const [key, item] of Object.entries(json)) {
      // Defined, not assigned, so that a key called "__proto__" stays a key.
      const value = decode(item, seen);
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
      return Buffer.from(text, 'base64');
    case 'ref':
      return seen[Number(text)];
    case 'array': {
      const array = remember<unknown[]>([]);
      for (const item of content) array.push(decode(item, seen));
      return array;
    }
    case 'set': {
      const set = remember(new Set());
      for (const item of content) set.add(decode(item, seen));
      return set;
    }
    case 'map': {
      const map = remember(new Map());
      for (let at = 0; at < content.length; at += 2)
        map.set(decode(content[at]!, seen), decode(content[at + 1]!, seen));
      return map;
    }
    default:
      return undefined;
  }
}
