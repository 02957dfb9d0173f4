import { types } from 'node:util';
import { prototypeChain } from '../../plan/plain-data.js';
import { notePackageClass } from '../../scope/copyable.js';
import { nodeRequire } from '../../scope/node-require.js';
import { functionFieldsOf } from './function-field.js';
import optionalPackages from './optional-packages.cjs';

/** How many fields away from a provider a client is looked for, and how many fields of one object are. */
const [DEPTH, WIDTH] = [4, 200];

/** Finds the objects that an adapter may recognise. Each is given once, but a `FunctionField` on every scan. */
export class Candidates {
  readonly #given = new WeakSet<object>();
  readonly #readModules = new WeakSet<object>();

  /** What modules export, with the prototypes of their classes. Node keeps no list of ES modules. */
  *fromModules(): Generator<object> {
    // Under jest and in a webpack bundle, the modules are in another cache than Node's.
    for (const cache of new Set([nodeRequire.cache, optionalPackages.cache()])) {
      for (const name of Object.keys(cache)) {
        const exports: unknown = cache[name]?.exports;
        if (!isInspectable(exports) || this.#readModules.has(exports)) continue;
        this.#readModules.add(exports);
        yield* functionFieldsOf(exports, WIDTH);
        for (const value of [exports, ...fieldsOf(exports)]) {
          const prototype: unknown = typeof value === 'function' && value.prototype;
          if (isInspectable(prototype) && name.includes('node_modules')) notePackageClass(prototype);
          yield* this.#withPrototypes(isInspectable(prototype) ? prototype : value);
        }
      }
    }
  }

  /** The providers and what their fields hold, which covers ES modules and every kind of bundle. */
  *fromProviders(providers: readonly object[]): Generator<object> {
    const visited = new Set(providers.filter(isInspectable));
    let level = [...visited];
    for (let depth = 0; depth <= DEPTH; depth++) {
      for (const value of level) yield* [...this.#withPrototypes(value), ...functionFieldsOf(value, WIDTH)];
      level =
        depth === DEPTH
          ? []
          : level.flatMap(fieldsOf).filter((value) => !visited.has(value) && visited.add(value));
    }
  }

  #withPrototypes(value: object): object[] {
    return [value, ...prototypeChain(value)].filter(
      (found) => !this.#given.has(found) && this.#given.add(found),
    );
  }
}

/** Looking at a proxy, or reading a getter, could run any code. */
function isInspectable(value: unknown): value is object {
  return Object(value) === value && !types.isProxy(value) && !types.isModuleNamespaceObject(value);
}

function fieldsOf(holder: object): object[] {
  if (ArrayBuffer.isView(holder) || (Array.isArray(holder) && holder.length > WIDTH)) return [];
  const values = types.isMap(holder)
    ? holder.size > WIDTH
      ? []
      : [...Map.prototype.values.call(holder)]
    : Object.keys(holder)
        .slice(0, WIDTH)
        .map((key): unknown => Object.getOwnPropertyDescriptor(holder, key)?.value);
  return values.filter(isInspectable);
}
