import { createHash } from 'node:crypto';
import type { Json } from '../json.js';
import { MAX_ENCODED_DEPTH } from '../nesting.js';

/** A path is repeated for every leaf under it, so a longer one is cut, and ends in a digest. */
const LONGEST_PATH = 256;

/** A longer phrase is searched for by itself, since a pattern's size is limited. */
const LONGEST_IN_PATTERN = 1000;

/** The texts in an inline effect's result, by their path in it. */
export type Leaves = Readonly<Record<string, string>>;

/**
 * The parts of a placeholder that the real result may replace: strings, and numbers that are ids. Any other number is
 * shown in the plan as it is, so the real result must have the same one.
 */
export function leavesOf(result: Json): Leaves {
  const leaves: Record<string, string> = {};
  const visit = (value: Json, path: string, key: string, depth: number): void => {
    if (typeof value === 'object' && value !== null) {
      if (depth >= MAX_ENCODED_DEPTH) return;
      for (const [name, item] of Object.entries<Json>(value as Record<string, Json>))
        visit(item, shortened(`${path}.${name}`), `.${name}`, depth + 1);
    } else if (
      typeof value === 'number' ? /^$|(\.|_)id$|Id$/.test(key) : typeof value === 'string' && value !== ''
    ) {
      leaves[path] = String(value);
    }
  };
  visit(result, '', '', 0);
  return leaves;
}

function shortened(path: string): string {
  if (path.length <= LONGEST_PATH) return path;
  return `${path.slice(0, LONGEST_PATH / 2)}~${createHash('sha256').update(path).digest('base64url')}`;
}

/** Replaces whole words and phrases, all at once, so that no replacement is itself replaced. */
export function phraseReplacer(replacements: ReadonlyMap<string, string>): (text: string) => string {
  const phrases = [...replacements.keys()].toSorted((a, b) => b.length - a.length);
  const long = phrases.filter(({ length }) => length > LONGEST_IN_PATTERN);
  const short = phrases.slice(long.length).map((phrase) => phrase.replaceAll(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  const pattern = new RegExp(`(?<![\\p{L}\\d])(?:${short.join('|')})(?![\\p{L}\\d])`, 'gu');
  const replaceShort = (text: string): string =>
    short.length === 0 ? text : text.replaceAll(pattern, (phrase) => replacements.get(phrase)!);
  if (long.length === 0) return replaceShort;
  return (text) => {
    // The phrases that have been found are at the odd positions.
    let parts = [text];
    for (const phrase of long) parts = parts.flatMap((part, at) => (at % 2 ? part : cutAround(part, phrase)));
    return parts.map((part, at) => (at % 2 ? replacements.get(part)! : replaceShort(part))).join('');
  };
}

/** The text in parts, with the phrase at the odd positions. It does not count as part of a longer word. */
function cutAround(text: string, phrase: string): string[] {
  const parts: string[] = [];
  let from = 0;
  for (let at = text.indexOf(phrase); at >= 0; at = text.indexOf(phrase, at + phrase.length)) {
    if (/[\p{L}\d]/u.test(text.charAt(at - 1) + text.charAt(at + phrase.length))) continue;
    parts.push(text.slice(from, at), phrase);
    from = at + phrase.length;
  }
  return [...parts, text.slice(from)];
}
