import path from 'node:path';
import { groupBy } from '../../plan/multimap.js';
import { nodeRequire } from '../node-require.js';

export type Class = abstract new (...args: never[]) => unknown;

/** Gives classes names under which any instance of the app can find them again. */
export class ClassRegistry {
  readonly #declared: ClassIndex;
  #exported: (ClassIndex & Readonly<{ modules: number }>) | undefined;

  /** Takes the classes that the app is known to have: its entities, and those that its options and types name. */
  constructor(classes: Iterable<Class>) {
    this.#declared = indexOf([...classes].map((type) => [type.name, type]));
  }

  /** Undefined for a class that another process might not find. */
  nameOf(prototype: object): string | undefined {
    return this.#declared.names.get(prototype) ?? this.#loadedExports().names.get(prototype);
  }

  find(name: string): Class | undefined {
    return this.#declared.classes.get(name) ?? this.#loadedExports().classes.get(name);
  }

  /** What the CommonJS modules that are loaded export. Node keeps no such list of ES modules. */
  #loadedExports(): ClassIndex {
    const files = Object.keys(nodeRequire.cache);
    if (this.#exported?.modules !== files.length) {
      const entries = files.flatMap((file) => classesIn(file, nodeRequire.cache[file]?.exports));
      this.#exported = { ...indexOf(entries), modules: files.length };
    }
    return this.#exported;
  }
}

interface ClassIndex {
  readonly classes: ReadonlyMap<string, Class>;
  /** By prototype. */
  readonly names: ReadonlyMap<object, string>;
}

/** Indexes classes by name and by prototype. A name that two classes share is left out. */
function indexOf(entries: readonly (readonly [string, Class])[]): ClassIndex {
  const unique = [...groupBy(entries, ([name]) => name).values()].flatMap(([first, ...others]) =>
    others.every(([, type]) => type === first![1]) ? [first!] : [],
  );
  return {
    classes: new Map(unique),
    names: new Map(unique.toReversed().map(([name, type]) => [type.prototype as object, name])),
  };
}

/** A module's exported classes, named by the path in a package or the app file's name, never by a deploy's folder. */
function classesIn(file: string, exports: unknown): [string, Class][] {
  if (Object(exports) !== exports) return [];
  const inPackage = /.*node_modules[\\/](.*)/.exec(file)?.[1]?.replaceAll('\\', '/');
  // Reading a getter could load a module, or print a warning.
  const members = Object.entries(Object.getOwnPropertyDescriptors(exports)).map(
    ([key, { value }]): [string, unknown] => [key, value],
  );
  return [['', exports] as const, ...members].flatMap(([key, value]): [string, Class][] =>
    typeof value === 'function' && value.prototype
      ? [[`${inPackage ?? path.parse(file).name}#${key}`, value as Class]]
      : [],
  );
}
