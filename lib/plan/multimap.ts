/** A `Map` or a `WeakMap`. */
type AnyMap<K, V> = { get(key: K): V | undefined; set(key: K, value: V): unknown };

/** The value under a key, made on first use. */
export function entryOf<K, V>(map: AnyMap<K, V>, key: K, create: () => NoInfer<V>): V {
  let value = map.get(key);
  if (value === undefined) map.set(key, (value = create()));
  return value;
}

export function groupBy<K, V>(items: Iterable<V>, keyOf: (item: V) => K): Map<K, V[]> {
  const groups = new Map<K, V[]>();
  for (const item of items) entryOf(groups, keyOf(item), () => []).push(item);
  return groups;
}
