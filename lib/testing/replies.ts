import { canonicalJson, isRecord, toJson, type Json } from '../plan/json.js';
import { instantOf, isDistinctive, tokenize } from '../plan/unknowns/tokens.js';
import type { Response } from './operation-client.js';

/** The paths at which two replies differ, apart from times, random tokens and the order of lists. */
export function differingPaths(a: Response, b: Response): Map<string, [Json | undefined, Json | undefined]> {
  const [left, right] = [valuesByPath(a), valuesByPath(b)];
  const paths = [...new Set([...left.keys(), ...right.keys()])];
  const differing = paths.filter((path) => left.get(path) !== right.get(path));
  return new Map(differing.map((path) => [path, [left.get(path), right.get(path)]]));
}

function valuesByPath({ status, body }: Response): Map<string, Json> {
  return new Map(leaves(normalize(toJson({ status, body: body === '' ? null : body })), ''));
}

function normalize(value: Json): Json {
  if (Array.isArray(value)) {
    return (value as Json[])
      .map(normalize)
      .map((item) => [canonicalJson(item), item] as const)
      .toSorted(([a], [b]) => a.localeCompare(b))
      .map(([, item]) => item);
  }
  if (isRecord(value))
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, normalize(item)]));
  if (typeof value !== 'string' && typeof value !== 'number') return value;
  const text = String(value).replaceAll(/(?<![\w-])eyJ[\w-]+\.[\w-]+\.[\w-]*/g, '(token)');
  const isGenerated = (token: string): boolean =>
    isDistinctive(token) || instantOf(token, Date.now()) !== undefined;
  const masked = tokenize(text)
    .map((part, at) => (at % 2 === 1 && isGenerated(part) ? '(generated)' : part))
    .join('');
  return masked === String(value) ? value : masked;
}

function leaves(value: Json, path: string): [string, Json][] {
  return typeof value === 'object' && value !== null
    ? Object.entries(value).flatMap(([key, item]) => leaves(item, `${path}/${key}`))
    : [[path, value]];
}
