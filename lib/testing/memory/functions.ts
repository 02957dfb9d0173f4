import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { entryOf } from '../../plan/multimap.js';
import type { Inspector } from './inspector.js';
import type { Place } from './place.js';

/** Whose code a function is. Node's own modules count as a package. */
export type Origin = 'app' | 'library' | 'package' | 'built-in';

/** The variables from outside a function that its source names. */
export interface Closure {
  readonly values: ReadonlyMap<string, unknown>;
  /** Where each is declared, in words. */
  readonly declarations: ReadonlyMap<string, string>;
}

/** An identifier, unless it follows a single dot. */
const IDENTIFIER = /(?<![\p{ID_Continue}$]|[^.]\.)[\p{ID_Start}_$][\p{ID_Continue}$]*/gu;
/** What module loaders and coverage tools put in a file's scope. */
const INJECTED = /^(module|require|jest|cov_\w+|__vi_import_meta__)$/;

const files = new WeakMap<object, string>();

/** Knows, for any function, whose it is and which variables it uses. */
export class Functions {
  readonly #libraryFolders: readonly string[];
  readonly #origins = new WeakMap<object, Origin>();
  readonly #closures = new WeakMap<object, Closure & { readonly isAssigned: boolean }>();
  /** The variables that some function looks at before it acts, as lazy initialisation does. */
  readonly #tested = new Set<string>();
  readonly #wrapped = new WeakMap<object, readonly unknown[]>();

  /** `runtimeClass` locates the build of the library that the app has loaded, which need not be this one. */
  constructor(
    private readonly inspector: Inspector,
    runtimeClass: object,
  ) {
    this.#libraryFolders = [
      path.join(this.#fileOf(runtimeClass), '../../'),
      path.join(this.#fileOf(Functions), '../../../'),
    ];
  }

  originOf(target: object): Origin {
    return entryOf(this.#origins, target, () => {
      const file = this.#fileOf(target);
      if (file === '') return 'built-in';
      if (this.#libraryFolders.some((folder) => file.startsWith(folder))) return 'library';
      return /^node:|[\\/]node_modules[\\/]/.test(file) ? 'package' : 'app';
    });
  }

  /** Asking V8 is slow, so the variables are read again only for a function that assigns to one of them. */
  closureOf(target: object): Closure {
    const known = this.#closures.get(target);
    if (known && !known.isAssigned) return known;
    const { scopes } = this.inspector.internalsOf(target);
    const names = known?.values.keys() ?? new Set(sourceOf(target).match(IDENTIFIER));
    const [values, declarations] = [new Map<string, unknown>(), new Map<string, string>()];
    const file = path.relative(process.cwd(), this.#fileOf(target));
    for (const name of names) {
      const scope = scopes.find(({ object }) => Object.hasOwn(object, name));
      if (!scope || INJECTED.test(name)) continue;
      const owner = /\((.+)\)/.exec(scope.description)?.[1];
      const kind = scope === scopes.at(-1) ? 'a module variable' : `a variable of ${owner ?? 'a closure'}`;
      values.set(name, scope.object[name]);
      declarations.set(name, `${kind} in ${file}`);
      if (!known && tests(sourceOf(target), name)) this.#tested.add(`${name} ${declarations.get(name)}`);
    }
    const isAssigned =
      known?.isAssigned ?? [...values.keys()].some((name) => assigns(sourceOf(target), name));
    // The same object is kept, since snapshots tell closures apart by it.
    const closure = Object.assign(known ?? {}, { values, declarations, isAssigned });
    this.#closures.set(target, closure);
    return closure;
  }

  /** What a function that is not the app's calls on its behalf, as after `bind` or a package's `debounce`. */
  wrappedBy(target: object): readonly unknown[] {
    return entryOf(this.#wrapped, target, () => {
      const { scopes, bound } = this.inspector.internalsOf(target);
      const captured = scopes.length > 1 ? Object.values(scopes[0]!.object) : [];
      return [...bound, ...captured.filter((value) => this.isApps(value))];
    });
  }

  isTested({ path: name, declaration }: Place): boolean {
    return this.#tested.has(`${name} ${declaration}`);
  }

  isApps(value: unknown): boolean {
    return typeof value === 'function' && this.originOf(value) === 'app';
  }

  #fileOf(target: object): string {
    return entryOf(files, target, () => {
      const { url } = this.inspector.internalsOf(target);
      return url.startsWith('file://') ? fileURLToPath(url) : url;
    });
  }
}

export function sourceOf(target: object): string {
  return Function.prototype.toString.call(target);
}

function patternOf(name: string): string {
  return `(?<![\\w$]|[^.]\\.)${name.replaceAll('$', '\\$')}(?![\\w$])`;
}

function tests(source: string, name: string): boolean {
  const variable = patternOf(name);
  const [inCondition, beforeDefault] = [
    `if\\s*\\([^;{]*${variable}[^;{(]*\\)`,
    `${variable}\\s*(\\?\\?|\\|\\|)\\s*[=(]`,
  ];
  return new RegExp(`${inCondition}|${beforeDefault}|${variable}\\s*([!=]=|\\?\\s)`).test(source);
}

function assigns(source: string, name: string): boolean {
  const variable = patternOf(name);
  const [operator, destructuring] = ['\\s*[-+*/%&|^?<>]{0,3}=(?![=>])', '[^;=()]*[\\]}]\\s*=(?![=>])'];
  const step = '\\s*(\\+\\+|--)\\s*';
  return new RegExp(`${variable}(${operator}|${destructuring}|${step})|${step}${variable}`).test(source);
}
