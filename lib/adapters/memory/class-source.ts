import { prototypesOf } from '../../plan/plain-data.js';

/** The methods of an object's classes, each with its code. */
export function methodSourcesOf(instance: object): Map<string, string> {
  const members = prototypesOf(instance).flatMap((prototype) =>
    Object.entries(Object.getOwnPropertyDescriptors(prototype)),
  );
  return new Map(
    members.flatMap(([name, { value }]) =>
      typeof value === 'function' && name !== 'constructor' ? [[name, String(value)]] : [],
    ),
  );
}

/** The names that follow `this.` in some code. With `followedBy`, only where that pattern comes next. */
export function membersIn(source: string, followedBy = ''): Set<string> {
  const matches = source.matchAll(new RegExp(String.raw`\bthis\.([\w$]+)(?![\w$])${followedBy}`, 'g'));
  return new Set(Array.from(matches, ([, name]) => name!));
}
