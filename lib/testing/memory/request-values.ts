import { isRecord } from '../../plan/json.js';
import type { OperationRequest } from '../operation-client.js';

type Leaf = string | number | boolean;

/** The text of each value in a request's body or arguments, alone and as `key=value`, and the ids in its path. */
export function valuesIn(request: OperationRequest): Set<string> {
  const segments = 'path' in request ? request.path.split(/[/?&=]/) : [];
  const values = new Set(segments.filter((segment) => /\d/.test(segment) && !/^v\d+$/.test(segment)));
  mapLeaves(payloadOf(request), '', (leaf, key) => {
    if (typeof leaf !== 'boolean' && leaf !== '') values.add(String(leaf)).add(`${key}=${leaf}`);
    return leaf;
  });
  return values;
}

/** Requests that each differ from this one in a single value, slightly, so that most are still valid. */
export function neighboursOf(request: OperationRequest, most: number): OperationRequest[] {
  let count = 0;
  mapLeaves(payloadOf(request), '', () => count++);
  return Array.from({ length: Math.min(count, most) }, (_, changed) => {
    let at = 0;
    const payload = mapLeaves(payloadOf(request), '', (leaf) => (at++ === changed ? nudged(leaf) : leaf));
    return { ...request, ['operation' in request ? 'args' : 'body']: payload };
  });
}

function payloadOf(request: OperationRequest): unknown {
  if ('operation' in request) return request.args;
  return typeof request.body === 'string' ? undefined : request.body;
}

export function nudged(leaf: Leaf): Leaf {
  if (typeof leaf === 'boolean') return !leaf;
  if (typeof leaf === 'number') return Number.isInteger(leaf) ? leaf + 1 : leaf / 2;
  return /\d$/.test(leaf) ? leaf.slice(0, -1) + (leaf.endsWith('1') ? 2 : 1) : `${leaf}a`;
}

function mapLeaves(value: unknown, key: string, map: (leaf: Leaf, key: string) => Leaf): unknown {
  if (['string', 'number', 'boolean'].includes(typeof value)) return map(value as Leaf, key);
  if (Array.isArray(value)) return value.map((item) => mapLeaves(item, key, map));
  if (!isRecord(value) || ArrayBuffer.isView(value) || Object.keys(value).length === 0) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, mapLeaves(item, name, map)]));
}
