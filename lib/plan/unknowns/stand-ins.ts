import type { Capture } from '../capture.js';
import { entryOf } from '../multimap.js';
import { forEachInSteps, type Steps } from '../pacing.js';
import { PhraseIndex } from './phrase-index.js';
import { isDistinctive, tokenize, unpadToken, urlDecoded, withClaims } from './tokens.js';

type Labels = Capture['standIns'];

/** A plan may have 100,000 labels, so each set of them is indexed only once. */
const indexes = new WeakMap<Labels, Index>();

/** The labels as a capture holds them. */
export function* toRecord(labels: ReadonlyMap<string, string>): Steps<Labels> {
  const record: Record<string, string> = {};
  const index = new Index();
  yield* forEachInSteps([...labels], ([value, label]) => index.add(value, (record[value] = label)));
  indexes.set(record, index);
  return record;
}

/** What a plan must not show as known: its stand-ins, and the texts of its inline calls' placeholders. */
export function maskedValues(capture: Pick<Capture, 'standIns' | 'inlineCalls'>): Labels {
  const { standIns, inlineCalls } = capture;
  const placeholders = inlineCalls.flatMap(({ type, leaves }, at) =>
    Object.entries(leaves).map(([path, text]) => [text, `${type}#${at + 1}${path}`] as const),
  );
  if (placeholders.length === 0) return standIns;
  return { ...Object.fromEntries(placeholders.toReversed()), ...standIns };
}

/** The one form of a stand-in, which may also be written with leading zeros, or encoded for a URL. */
export function plainForm(token: string): string {
  return unpadToken(urlDecoded(token));
}

/** Finds a plan's stand-ins in text. A stand-in is a value, such as a new row's id, that execution generates anew. */
export class StandIns {
  readonly #index: Index;

  constructor(labels: Labels) {
    this.#index = entryOf(indexes, labels, () => {
      const index = new Index();
      for (const value of Object.keys(labels)) index.add(value, labels[value]!);
      return index;
    });
  }

  get size(): number {
    return this.#index.labels.size;
  }

  /** False if the text is too short to hold any of them, as every text is when there are none. */
  mayBeIn(text: string): boolean {
    return text.length >= this.#index.shortest;
  }

  labelOf(token: string): string | undefined {
    return this.mayBeIn(token) ? this.#index.labels.get(plainForm(token)) : undefined;
  }

  /** Cuts text around its stand-ins, and around whatever else `tokenize` does. Those are at the odd positions. */
  split(text: string): string[] {
    if (this.labelOf(text) !== undefined) return ['', text, ''];
    const parts: string[] = [];
    let from = 0;
    const cutTo = (end: number): void => tokenize(text.slice(from, end)).forEach((part) => parts.push(part));
    this.#index.scan(text, (phrase, at) => {
      if (at < from || !(isDistinctive(phrase) || standsAlone(text, at, at + phrase.length))) return;
      cutTo(at);
      parts.push(phrase);
      from = at + phrase.length;
    });
    if (from === 0) return tokenize(text);
    cutTo(text.length);
    return parts;
  }

  /** The stand-ins in a text, each with its label. */
  *within(text: string): Generator<[token: string, label: string]> {
    if (!this.mayBeIn(text)) return;
    for (const [at, part] of this.split(text).entries()) {
      const label = at % 2 === 1 ? this.labelOf(part) : undefined;
      if (label !== undefined) yield [plainForm(part), label];
    }
  }

  /** The text with `{label}` in place of each stand-in. */
  mask(text: string): string {
    if (this.size === 0) return text;
    // A JWT may be signed over a provisional id, so it is treated as unknown too.
    if (withClaims(text) !== text) return '{token}';
    return this.split(text)
      .map((part) => (this.labelOf(part) === undefined ? part : `{${this.labelOf(part)}}`))
      .join('');
  }
}

class Index {
  readonly labels = new Map<string, string>();
  shortest = Infinity;
  /** The stand-ins that are not numbers, which `tokenize` finds. */
  readonly #phrases: string[] = [];
  #shortestPhrase = Infinity;
  #phraseIndex: PhraseIndex | undefined;

  add(value: string, label: string): void {
    const plain = plainForm(value);
    this.labels.set(plain, label);
    this.shortest = Math.min(this.shortest, plain.length);
    if (/^\d*$/.test(value)) return;
    this.#phrases.push(value);
    if (/[+/=]/.test(value)) this.#phrases.push(value.replaceAll(/[+/=]/g, encodeURIComponent));
    this.#shortestPhrase = Math.min(this.#shortestPhrase, value.length);
  }

  /** Most plans have stand-ins only as whole values, and never need the phrases indexed. */
  scan(text: string, visit: (phrase: string, at: number) => void): void {
    if (text.length < this.#shortestPhrase) return;
    if (!this.#phraseIndex) {
      this.#phraseIndex = new PhraseIndex(
        this.#phrases.length,
        this.#shortestPhrase,
        (found) => this.labels.has(urlDecoded(found)) && /\D/.test(found),
      );
      for (const phrase of this.#phrases) this.#phraseIndex.add(phrase);
    }
    this.#phraseIndex.scan(text, visit);
  }
}

/** Whether this part of a text is no part of a longer word. An escape, such as `\n` or `%20`, ends a word. */
function standsAlone(text: string, start: number, end: number): boolean {
  const joins = (at: number): boolean => at > 0 && /^[\p{L}\d]{2}$/u.test(text.slice(at - 1, at + 1));
  const followsEscape = (): boolean =>
    /(\\[nrtx]|\\u[\da-f]{4}|%[\dA-F]{2})$/.test(text.slice(Math.max(0, start - 6), start));
  return !joins(end) && (!joins(start) || followsEscape());
}
