import { isStackOverflow, stringifyDeep } from './deep-json.js';

export type Json = string | number | boolean | null | readonly Json[] | { readonly [key: string]: Json };

type Replacer = (item: unknown) => unknown;

/** What `JSON.stringify` would send, with bigints as strings instead of an exception. */
export function toJson(value: unknown): Json {
  return JSON.parse(jsonText(value)) as Json;
}

/** The text of `toJson`. */
export function jsonText(value: unknown): string {
  return stringify(value, (item) => (typeof item === 'bigint' ? item.toString() : item)) ?? 'null';
}

/** The same text for the same data, whatever order its keys were set in. */
export function canonicalJson(value: Json): string {
  return stringify(value, (item) =>
    isRecord(item) ? Object.fromEntries(Object.entries(item).toSorted(([a], [b]) => (a < b ? -1 : 1))) : item,
  )!;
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
  let seen = new WeakSet<object>();
  const once: Replacer = (item) => {
    if (typeof item !== 'object' || item === null) return typeof item === 'bigint' ? String(item) : item;
    if (seen.has(item)) return undefined;
    seen.add(item);
    return item;
  };
  return stringify(value, once, () => (seen = new WeakSet())) ?? '';
}

/** `JSON.stringify` for any depth. `restart` is called if the value proves too deep, before it is gone through anew. */
function stringify(value: unknown, replace: Replacer, restart?: () => unknown): string | undefined {
  try {
    return JSON.stringify(value, (_key, item: unknown) => replace(item));
  } catch (error) {
    if (!isStackOverflow(error)) throw error;
    restart?.();
    return stringifyDeep(value, replace);
  }
}

/**
 * The text with two underscores in place of each escaped quote or backslash, so that `"[^"]*"` finds its strings. A
 * pattern that steps over the escapes itself overflows its stack when there are millions.
 */
export function withoutEscapedQuotes(text: string): string {
  return text.replaceAll(/\\["\\]/g, '__');
}
