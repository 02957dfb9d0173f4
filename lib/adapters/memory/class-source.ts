import { entryOf } from '../../plan/multimap.js';
import { prototypesOf } from '../../plan/plain-data.js';

/** By name. */
export type MethodSources = ReadonlyMap<string, string>;

/** Kept from the first look, since a method that has been patched no longer shows its code. */
const sources = new WeakMap<object, [string, string][]>();

/** The code of an object's methods, and of the functions in its fields. */
export function methodSourcesOf(instance: object): MethodSources {
  const inherited = prototypesOf(instance).flatMap((prototype) =>
    entryOf(sources, prototype, () => functionsOf(prototype)),
  );
  return new Map([...inherited, ...functionsOf(instance)]);
}

/** The names that follow `this.` in some code. With `followedBy`, only where that pattern comes next. */
export function membersIn(source: string, followedBy = ''): Set<string> {
  const matches = source.matchAll(new RegExp(String.raw`\bthis\.([\w$]+)(?![\w$])${followedBy}`, 'g'));
  return new Set(Array.from(matches, ([, name]) => name!));
}

/** A method, with every method of its own object that it leads to. */
export function reachedFrom(name: string, methods: MethodSources): MethodSources {
  const reached = new Map([[name, methods.get(name)!]]);
  for (const source of reached.values())
    for (const member of membersIn(source))
      if (methods.has(member)) reached.set(member, methods.get(member)!);
  return reached;
}

/** For each match of a global pattern that ends in `(`, the code before the match and that between the parentheses. */
export function callsIn(source: string, opening: RegExp): Readonly<{ before: string; inside: string }>[] {
  return Array.from(source.matchAll(opening), ({ 0: { length }, index }) => {
    let end = index + length;
    for (let depth = 1; depth > 0 && end < source.length; end++)
      depth += source[end] === '(' ? 1 : source[end] === ')' ? -1 : 0;
    return { before: source.slice(0, index), inside: source.slice(index + length, end - 1) };
  });
}

function functionsOf(holder: object): [string, string][] {
  return Object.entries(Object.getOwnPropertyDescriptors(holder)).flatMap(([name, { value }]) =>
    typeof value === 'function' && name !== 'constructor' ? [[name, String(value)]] : [],
  );
}
