// Node and bundlers give `import` and `require` the same build of this package. A process can still hold two copies:
// jest loads both builds, and a library may have an install of its own.

type Class = abstract new (...args: never[]) => unknown;

const COPIES = Symbol.for('nestjs-plannable.classes');
const copiesByName = ((globalThis as { [COPIES]?: Map<string, Class[]> })[COPIES] ??= new Map<
  string,
  Class[]
>());

/** Makes `instanceof` accept an instance of this class from any copy of the package. */
export function SharedClass(name: string): (type: Class) => void {
  return (type) => {
    const copies = copiesByName.get(name) ?? [];
    copiesByName.set(name, copies);
    copies.push(type);
    Object.defineProperty(type, Symbol.hasInstance, {
      value(this: Class, value: unknown): boolean {
        // A subclass inherits this method, and stands only for itself.
        const accepted = this === type ? copies : [this];
        return accepted.some((copy) => Function.prototype[Symbol.hasInstance].call(copy, value));
      },
    });
  };
}

/** A shared class as the other copies that are loaded define it. */
export function otherCopiesOf(type: Class): Class[] {
  const copies = [...copiesByName.values()].find((all) => all.includes(type)) ?? [];
  return copies.filter((copy) => copy !== type);
}
