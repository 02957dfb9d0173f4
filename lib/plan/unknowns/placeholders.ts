import { isRecord, type Json } from '../json.js';

/** The texts in an inline effect's result, by their path in it. */
export type Leaves = Readonly<Record<string, string>>;

/**
 * The parts of a placeholder that the real result may replace: strings, and numbers that are ids. Any other number is
 * shown in the plan as it is, so the real result must have the same one.
 */
export function leavesOf(value: Json, path = ''): Leaves {
  if (isRecord(value) || Array.isArray(value)) {
    const fields = Object.entries<Json>(value as Record<string, Json>);
    return Object.fromEntries(
      fields.flatMap(([key, item]) => Object.entries(leavesOf(item, `${path}.${key}`))),
    );
  }
  const isId = typeof value === 'number' && /^$|(\.|_)id$|Id$/.test(path);
  return isId || (typeof value === 'string' && value !== '') ? { [path]: String(value) } : {};
}

/** Replaces whole words and phrases, all at once, so that no replacement is itself replaced. */
export function phraseReplacer(replacements: ReadonlyMap<string, string>): (text: string) => string {
  if (replacements.size === 0) return (text) => text;
  const phrases = [...replacements.keys()]
    .toSorted((a, b) => b.length - a.length)
    .map((phrase) => phrase.replaceAll(/[\\^$.*+?()[\]{}|]/g, '\\$&'));
  const pattern = new RegExp(`(?<![\\p{L}\\d])(?:${phrases.join('|')})(?![\\p{L}\\d])`, 'gu');
  return (text) => text.replaceAll(pattern, (phrase) => replacements.get(phrase)!);
}
