export type Json = string | number | boolean | null | readonly Json[] | { readonly [key: string]: Json };

/** What `JSON.stringify` would send, with bigints as strings instead of an exception. */
export function toJson(value: unknown): Json {
  const text: string | undefined = JSON.stringify(value, (_key, item: unknown) =>
    typeof item === 'bigint' ? item.toString() : item,
  );
  return text === undefined ? null : (JSON.parse(text) as Json);
}

/** The same text for the same data, whatever order its keys were set in. */
export function canonicalJson(value: Json): string {
  return JSON.stringify(value, (_key, item: unknown) =>
    isRecord(item) ? Object.fromEntries(Object.entries(item).toSorted(([a], [b]) => (a < b ? -1 : 1))) : item,
  );
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** A key as one step of a JSON Pointer. */
export function pointerStep(key: string): string {
  return `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
}

/** Any value as text to search in, even one that has cycles. */
export function searchableText(value: unknown): string {
  const seen = new WeakSet<object>();
  const once = (_key: string, item: unknown): unknown => {
    if (typeof item !== 'object' || item === null) return typeof item === 'bigint' ? String(item) : item;
    if (seen.has(item)) return undefined;
    seen.add(item);
    return item;
  };
  return JSON.stringify(value, once) ?? '';
}
