import { canonicalJson, isRecord, jsonText, toJson, type Json } from '../plan/json.js';
import { couldBeRandom, forEachToken } from '../plan/unknowns/random-tokens.js';
import { instantOf, isDistinctive, tokenize } from '../plan/unknowns/tokens.js';
import type { Response } from './operation-client.js';

/** The paths at which two replies differ, apart from times, random tokens and the order of lists. */
export function differingPaths(a: Response, b: Response): Map<string, [Json | undefined, Json | undefined]> {
  const [left, right] = [valuesByPath(a, b), valuesByPath(b, a)];
  const paths = [...new Set([...left.keys(), ...right.keys()])];
  const differing = paths.filter((path) => left.get(path) !== right.get(path));
  return new Map(differing.map((path) => [path, [left.get(path), right.get(path)]]));
}

/** Takes out of a text the tokens that only one of the replies has. */
type Mask = (text: string) => string;

function valuesByPath({ status, body }: Response, other: Response): Map<string, Json> {
  const shared = new Set(tokensIn(jsonText(other.body)));
  const mask: Mask = (text) =>
    tokensIn(text).reduce((rest, token) => (shared.has(token) ? rest : rest.replace(token, '(new)')), text);
  return new Map(leaves(normalize(toJson({ status, body: body === '' ? null : body }), mask), ''));
}

function tokensIn(text: string): string[] {
  const tokens: string[] = [];
  forEachToken(text, { name: 'id' }, (token, looksRandom) => {
    if (looksRandom || couldBeRandom(token) || /^\d{16}/.test(token)) tokens.push(token);
  });
  return tokens;
}

/** Neither the place of an item nor the path of a member may depend on a token that each call makes up anew. */
function normalize(value: Json, mask: Mask): Json {
  const sorted = <Item extends Json>(items: Item[]): Item[] =>
    items
      .map((item) => [mask(canonicalJson(item)), item] as const)
      .toSorted(([a], [b]) => a.localeCompare(b))
      .map(([, item]) => item);
  if (Array.isArray(value)) return sorted((value as Json[]).map((item) => normalize(item, mask)));
  if (isRecord(value)) {
    const members = Object.entries(value).map(([key, item]) => [key, normalize(item, mask)] as const);
    const underNewKeys = sorted(members.filter(([key]) => mask(key) !== key));
    return Object.fromEntries([
      ...members.filter(([key]) => mask(key) === key),
      ...underNewKeys.map(([key, item], at) => [`${mask(key)} ${at + 1}`, item] as const),
    ]);
  }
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
