import type { Capture } from '../capture.js';
import { entryOf } from '../multimap.js';
import { filterInSteps, forEachInSteps, type Steps } from '../pacing.js';
import { forEachNewValue } from './new-values.js';
import type { Constants, Provenance } from './provenance.js';
import {
  couldBeRandom,
  forEachToken,
  isIndivisible,
  SHORTEST_TOKEN,
  stretchesOf,
  type Place,
} from './random-tokens.js';

/** With more ordinary words than this, a place is one for ordinary words. */
const MAX_DOUBTFUL = 4096;

/** A column, or the calls of an effect. */
type LabelledPlace = Place & Readonly<{ label: (ordinal: number) => string }>;

/** Where a token stands. */
type Sighting = Readonly<{ place: LabelledPlace; ordinal: number; isWhole: boolean; isBytes: boolean }>;

/** The words of one length in one place: how many look random, and those that do not. */
type Peers = { random: number; doubtful: [word: string, sighting: Sighting][] };

/**
 * The tokens that the handler made up, each with a label. Such a token looks random, and the handler sent it without
 * having read it, been given it, or having it in its code.
 */
export function* findMadeUp(
  capture: Pick<Capture, 'changes' | 'effects'>,
  provenance: Provenance,
  constants: Constants,
): Steps<Map<string, string>> {
  const { sightings, referenced } = yield* findRandomTokens(capture, provenance);
  if (sightings.size === 0) return new Map();
  const tokens = [...sightings.keys()];
  const stretches = new Map<string, string[]>();
  const traced = [...tokens];
  yield* forEachInSteps(tokens, (token) => {
    if (sightings.get(token)!.isBytes) traced.push(...otherFormsOf(token));
    const shorter = isIndivisible(token) ? [] : stretchesOf(token).filter((stretch) => stretch !== token);
    if (shorter.length === 0) return;
    stretches.set(token, shorter);
    traced.push(...shorter);
  });
  for (const { items } of capture.effects)
    provenance.note('sent', () => items.map((item) => [item.compared]));
  const originOf = yield* provenance.trace(traced, constants);
  const isKnown = (token: string): boolean => originOf(token) === 'known' || referenced.has(token);
  const isFresh = (token: string): boolean =>
    originOf(token) === 'sent' &&
    !referenced.has(token) &&
    !(sightings.get(token)!.isBytes && otherFormsOf(token).some(isKnown));

  const labels = new Map<string, string>();
  const uses = new Map<string, number>();
  const add = (token: string, { place, ordinal, isWhole }: Sighting): void => {
    if (labels.has(token)) return;
    const label = place.label(ordinal);
    const nth = isWhole ? 1 : (uses.get(label) ?? 0) + 1;
    if (!isWhole) uses.set(label, nth);
    labels.set(token, nth > 1 ? `${label}.${nth}` : label);
  };
  // The shortest come first, so that `<id>-thumbnail` is seen to hold `<id>`.
  const fresh = yield* filterInSteps(tokens, isFresh);
  const byLength = new Map<number, string[]>();
  yield* forEachInSteps(fresh, (token) => entryOf(byLength, token.length, () => []).push(token));
  const lengths = [...byLength.keys()].toSorted((a, b) => a - b);
  for (const length of lengths) {
    yield* forEachInSteps(byLength.get(length)!, (token) => {
      const sighting = sightings.get(token)!;
      const held = stretches.get(token)?.flatMap((stretch) => {
        if (isKnown(stretch)) return stretch;
        return withEdges(stretch, token).find((form) => form !== token && labels.has(form)) ?? [];
      });
      if (!held?.length) return add(token, sighting);
      forEachToken(without(held, token), { name: '' }, (rest, looksRandom) => {
        if (looksRandom) add(rest, { ...sighting, isWhole: false });
      });
    });
  }
  return labels;
}

/** The tokens that look random, and among them those that a foreign key shows to be a stored row's. */
function* findRandomTokens(
  { changes, effects }: Pick<Capture, 'changes' | 'effects'>,
  provenance: Provenance,
): Steps<{
  sightings: Map<string, Sighting>;
  referenced: Set<string>;
}> {
  const sightings = new Map<string, Sighting>();
  const peersByPlace = new Map<Place, Map<number, Peers>>();
  const latest = new Map<Place, string>();
  const referenced = new Set<string>();

  const note = (token: string, sighting: Sighting): void => {
    const earlier = sightings.get(token);
    if (!earlier || rank(sighting) > rank(earlier)) sightings.set(token, sighting);
  };
  const search = (text: string, place: LabelledPlace, ordinal: number): void => {
    // A bulk write gives many rows one value.
    if (latest.get(place) === text) return;
    latest.set(place, text);
    forEachToken(text, place, (token, looksRandom) => {
      const sighting = { place, ordinal, isWhole: token === text, isBytes: text.startsWith('\\x') };
      const byLength = entryOf(peersByPlace, place, () => new Map());
      const peers = entryOf(byLength, token.length, () => ({ random: 0, doubtful: [] }));
      if (looksRandom) {
        peers.random++;
        note(token, sighting);
      } else if (peers.doubtful.length < MAX_DOUBTFUL && (token === text || couldBeRandom(token)))
        peers.doubtful.push([token, sighting]);
    });
  };

  const mayHoldSent = changes.some(({ items }) => items.length > 500) ? provenance.filterBySent() : undefined;
  yield* forEachNewValue(changes, (cell, place, ordinal) => {
    const { references, kind } = place.column;
    if (cell.length < SHORTEST_TOKEN || (kind !== 'text' && kind !== 'json')) return;
    if (references) referenced.add(cell);
    else if (mayHoldSent?.(cell) ?? true) search(cell, place, ordinal);
  });
  if (referenced.size > 0)
    yield* forEachNewValue(
      changes,
      (cell, { column }) => column.referenced && !column.references && referenced.delete(cell),
    );
  for (const { type, items } of effects) {
    const place = { name: '', label: (ordinal: number) => `${type}#${ordinal}` };
    yield* forEachInSteps(items, ({ compared }, at) => search(compared, place, at + 1));
  }
  // Among thousands of random tokens, a few look ordinary by chance.
  for (const byLength of peersByPlace.values()) {
    for (const { random, doubtful } of byLength.values())
      if (doubtful.length < MAX_DOUBTFUL && random >= 3 * doubtful.length)
        for (const [token, sighting] of doubtful) note(token, sighting);
  }
  return { sightings, referenced };
}

/** A token is named after the row whose key it is, or else after a column that holds nothing else. */
function rank({ place, isWhole }: Sighting): number {
  return Number(place.isKey === true) * 2 + Number(isWhole);
}

/** Bytes are stored in hexadecimal, and may have been given in base64 or as a file. */
function otherFormsOf(hex: string): string[] {
  const bytes = Buffer.from(hex, 'hex');
  return [bytes.toString('base64'), bytes.toString('latin1')];
}

/** A stretch with the separators beside it, since a nanoid may start or end with some. */
function withEdges(stretch: string, token: string): string[] {
  const start = token.indexOf(stretch);
  const end = start + stretch.length;
  const [before, after] = [/[_-]*$/.exec(token.slice(0, start))![0], /^[_-]*/.exec(token.slice(end))![0]];
  const widths = (edge: string): number[] => [...Array(Math.min(edge.length, 4) + 1).keys()];
  return widths(before).flatMap((left) =>
    widths(after).map((right) => token.slice(start - left, end + right)),
  );
}

/** The token with a gap in place of each of these parts and of the separators that join it to the rest. */
function without(parts: readonly string[], token: string): string {
  const longestFirst = parts.toSorted((a, b) => b.length - a.length);
  return longestFirst
    .reduce((rest, part) => rest.replace(part, ' '), token)
    .replaceAll(/[_/-]? [_/-]?/g, ' ');
}
