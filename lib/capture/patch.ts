type Method = (this: never, ...args: never[]) => unknown;

interface Patch {
  readonly original: Method;
  wrapped: Method;
}

const PATCHES = Symbol.for('nestjs-plannable.patches');

/**
 * Keeps one wrapper around a method, however many apps or copies of this package ask. The newest is the one used:
 * under jest, Node's own modules outlive the copy that each test file loads.
 */
export function patch<M extends Method>(target: object, name: string, wrap: (original: M) => M): void {
  const holder = target as Record<string, Method> & { [PATCHES]: Map<string, Patch> };
  if (!Object.hasOwn(holder, PATCHES)) Object.defineProperty(holder, PATCHES, { value: new Map() });
  const known = holder[PATCHES].get(name);
  if (known) return void (known.wrapped = wrap(known.original as M));

  const original = holder[name] as M;
  const added: Patch = { original, wrapped: wrap(original) };
  holder[PATCHES].set(name, added);
  // A proxy keeps the method's arity and properties, which other packages' patches and mocks rely on.
  holder[name] = new Proxy(original, {
    apply: (_original, self, args): unknown => Reflect.apply(added.wrapped, self, args),
  });
}
