import { types } from 'node:util';
import { hasToJson, prototypesOf } from '../../plan/plain-data.js';

/**
 * The arguments of a call that adds jobs, safe from later changes by the caller. A queue stores an instance of any class
 * as its JSON, so that is its copy. Dates stay dates, since a job's options may hold them.
 */
export function snapshotOf(args: unknown[]): unknown[] {
  try {
    return args.map(copyOf);
  } catch {
    // They hold a cycle or the like, which the effect reports when it is given them.
    return args;
  }
}

function copyOf(value: unknown): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (types.isDate(value)) return new Date(value);
  if (Array.isArray(value)) return value.map(copyOf);
  if (hasToJson(value) || prototypesOf(value).length > 0) return JSON.parse(JSON.stringify(value));
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, copyOf(field)]));
}
