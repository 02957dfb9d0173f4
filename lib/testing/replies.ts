import { canonicalJson, isRecord, toJson, type Json } from '../plan/json.js';
import { instantOf, isDistinctive, tokenize } from '../plan/unknowns/tokens.js';
import type { Response } from './operation-client.js';

/** The paths at which two replies differ, apart from times, random tokens and the order of lists. */
export function differingPaths(a: Response, b: Response): Map<string, [Json | undefined, Json | undefined]> {
  const [left, right] = [a, b].map(
    ({ status, body }) => new Map(leaves(normal(toJson({ status, body: body === '' ? null : body })), '')),
  );
  const paths = [...new Set([...left!.keys(), ...right!.keys()])].filter(
    (path) => left!.get(path) !== right!.get(path),
  );
  return new Map(paths.map((path) => [path, [left!.get(path), right!.get(path)]]));
}

function normal(value: Json): Json {
  if (Array.isArray(value)) {
    return (value as Json[])
      .map(normal)
      .map((item) => [canonicalJson(item), item] as const)
      .toSorted(([a], [b]) => a.localeCompare(b))
      .map(([, item]) => item);
  }
  if (isRecord(value))
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, normal(item)]));
  if (typeof value !== 'string' && typeof value !== 'number') return value;
  const text = String(value).replaceAll(/eyJ[\w-]+\.[\w-]+\.[\w-]*/g, '(token)');
  const masked = tokenize(text)
    .map((part, at) =>
      at % 2 === 1 && (isDistinctive(part) || instantOf(part, Date.now()) !== undefined)
        ? '(generated)'
        : part,
    )
    .join('');
  return masked === String(value) ? value : masked;
}

function leaves(value: Json, path: string): [string, Json][] {
  return typeof value === 'object' && value !== null
    ? Object.entries(value).flatMap(([key, item]) => leaves(item, `${path}/${key}`))
    : [[path, value]];
}
