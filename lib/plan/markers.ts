import { isRecord } from './json.js';
import type { Value, Values } from './plan.js';

/** The keys by which a plan says that a value is hidden, known only after execution, or JSON kept as text. */
export const MARKER = /^\$(?:hidden|unknown|json)$/;

/** The marker that a value is, if any. An object that has a marker's key among other keys is ordinary data. */
export function markerOf(value: Value | undefined): string | undefined {
  const keys = isRecord(value) ? Object.keys(value) : [];
  return keys.length === 1 && MARKER.test(keys[0]!) ? keys[0] : undefined;
}

export function isFields(value: Value): value is Values {
  return isRecord(value) && markerOf(value) === undefined;
}
