/** A deep copy that keeps classes. `save` writes ids into what it is given, which must not reach the next case. */
export function copy<T>(value: T, copies = new Map<unknown, unknown>()): T {
  if (copies.has(value)) return copies.get(value) as T;
  const isContainer = Array.isArray(value) || Object.prototype.toString.call(value) === '[object Object]';
  if (!isContainer) return value;
  const twin = (
    Array.isArray(value) ? [] : Object.create(Object.getPrototypeOf(value) as object | null)
  ) as Record<string, unknown>;
  copies.set(value, twin);
  for (const [key, item] of Object.entries(value as object)) {
    Object.defineProperty(twin, key, {
      value: copy(item, copies),
      enumerable: true,
      writable: true,
      configurable: true,
    });
  }
  return twin as T;
}
