type Method = (this: never, ...args: never[]) => unknown;

const PATCHED = Symbol.for('nestjs-plannable.patched');

/** Wraps a method once in the life of the process, however many apps or copies of this package ask. */
export function patch<M extends Method>(target: object, name: string, wrap: (original: M) => M): void {
  const holder = target as Record<string, M> & { [PATCHED]?: Set<string> };
  if (!Object.hasOwn(holder, PATCHED)) Object.defineProperty(holder, PATCHED, { value: new Set() });
  if (holder[PATCHED]!.has(name)) return;
  holder[PATCHED]!.add(name);
  holder[name] = wrap(holder[name]!);
}
