type Method = (this: never, ...args: never[]) => unknown;

/** It is called in the method's place, with the original ahead of the arguments. */
type Wrapper<M extends Method> = (
  this: ThisParameterType<M>,
  original: M,
  ...args: Parameters<M>
) => ReturnType<M>;

interface Patch {
  wrapper: (this: never, ...args: never) => unknown;
}

const PATCHES = Symbol.for('nestjs-plannable.patches');

/**
 * Keeps one wrapper around a method, however many apps or copies of this package ask. The newest is the one used:
 * under jest, Node's own modules outlive the copy that each test file loads.
 */
export function patch<M extends Method>(target: object, name: string, wrapper: Wrapper<M>): void {
  const holder = target as Record<string, Method> & { [PATCHES]: Map<string, Patch> };
  if (!Object.hasOwn(holder, PATCHES)) Object.defineProperty(holder, PATCHES, { value: new Map() });
  const known = holder[PATCHES].get(name);
  if (known) return void (known.wrapper = wrapper);

  const original = holder[name] as M;
  const added: Patch = { wrapper };
  holder[PATCHES].set(name, added);
  // A proxy keeps the method's arity and properties, which other packages' patches and mocks rely on.
  holder[name] = new Proxy(original, {
    apply: (_original, self, args: unknown[]): unknown =>
      Reflect.apply(added.wrapper, self, [original, ...args]),
  });
}
