/** Gives an object a method of its own, and returns the function that undoes it. */
export function override<Target extends object, Key extends keyof Target>(
  target: Target,
  key: Key,
  method: Target[Key],
): () => void {
  const previous = Object.getOwnPropertyDescriptor(target, key);
  Reflect.defineProperty(target, key, { value: method, configurable: true, writable: true });
  return () => {
    if (previous) Reflect.defineProperty(target, key, previous);
    else Reflect.deleteProperty(target, key);
  };
}
