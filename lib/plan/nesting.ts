import { types } from 'node:util';
import type { Json } from './json.js';
import { limitExceeded, type Limits } from './limits.js';
import { refusal, type PlanError } from './problem.js';

/** The most levels of a value in a plan or an execution. Code that goes through one may therefore use recursion. */
export const MAX_DEPTH = 256;

/** The same for an effect's stored arguments, in which an instance of a class takes up to three levels. */
export const MAX_ENCODED_DEPTH = 3 * MAX_DEPTH;

/** Whether objects and collections are nested more than `limit` levels deep. One that is met again is not counted. */
export function isDeeper(value: unknown, limit: number): boolean {
  const seen = new Set<object>();
  let level: object[] = [];
  const meet = (item: unknown): void => {
    if (typeof item !== 'object' || item === null || ArrayBuffer.isView(item) || seen.has(item)) return;
    seen.add(item);
    level.push(item);
  };
  meet(value);
  for (let depth = 0; level.length > 0; depth++) {
    if (depth >= limit) return true;
    const containers = level;
    level = [];
    for (const container of containers) for (const item of itemsIn(container)) meet(item);
  }
  return false;
}

function itemsIn(container: object): Iterable<unknown> {
  if (Array.isArray(container) || types.isSet(container)) return container;
  return types.isMap(container) ? [...container].flat() : Object.values(container);
}

/** The same for the text of JSON. */
export function isDeeperText(json: string, limit: number): boolean {
  if (json.length <= 2 * limit) return false;
  let [depth, inString] = [0, false];
  for (let at = 0; at < json.length; at++) {
    const character = json[at];
    if (character === '"') inString = !inString;
    else if (inString) at += character === '\\' ? 1 : 0;
    else if (character === ']' || character === '}') depth--;
    else if ((character === '[' || character === '{') && ++depth > limit) return true;
  }
  return false;
}

/** Parses JSON. A document that is deeper than `MAX_DEPTH` stays text, under the marker `$json`. */
export function keepingDeepAsText(json: string): Json {
  const document = JSON.parse(json) as Json;
  return isDeeperText(json, MAX_DEPTH) ? { $json: json } : document;
}

export function assertShallowBody(body: unknown, limits: Limits): void {
  if (isDeeper(body, limits.depth)) throw bodyTooDeep(limits);
}

export function bodyTooDeep(limits: Limits): PlanError {
  const { message, repair } = limitExceeded(limits, 'depth');
  return refusal('body_too_deep', message, repair);
}
