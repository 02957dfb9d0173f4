import { isRecord, jsonText, type Json } from './json.js';

const MORE = '...';

/** How many entries of a list or an object, characters of a text and levels are kept. */
type Bounds = readonly [entries: number, characters: number, levels: number];

const TIGHTER_BOUNDS: readonly Bounds[] = [
  [50, 1000, 8],
  [10, 200, 5],
  [5, 100, 3],
  [5, 100, 1],
];

export function shortenText(text: string, characters: number): string {
  // The cut must not fall inside a surrogate pair.
  return text.length > characters ? text.slice(0, characters).replace(/[\ud800-\udbff]$/, '') + MORE : text;
}

/** The value, cut down to this many bytes of JSON if it has more. It keeps its shape, with `...` where parts are missing. */
export function shorten(value: Json, bytes: number): Json {
  const fits = (candidate: Json): boolean => new TextEncoder().encode(jsonText(candidate)).length <= bytes;
  return fits(value) ? value : (TIGHTER_BOUNDS.map((bounds) => within(value, bounds)).find(fits) ?? MORE);
}

function within(value: Json, [entries, characters, levels]: Bounds): Json {
  if (typeof value === 'string') return shortenText(value, characters);
  if (typeof value !== 'object' || value === null) return value;
  if (levels === 0) return MORE;
  const all = Object.entries(value);
  const kept = all
    .slice(0, entries)
    .map(
      ([key, item]) =>
        [shortenText(key, characters), within(item, [entries, characters, levels - 1])] as const,
    );
  if (all.length > entries) kept.push([MORE, MORE]);
  return isRecord(value) ? Object.fromEntries(kept) : kept.map(([, item]) => item);
}
