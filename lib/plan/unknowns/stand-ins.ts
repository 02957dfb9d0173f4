import type { Capture, ChangeSet } from '../capture.js';
import { entryOf } from '../multimap.js';
import { forEachInSteps, type Steps } from '../pacing.js';
import type { Row } from '../table.js';
import { phraseReplacer } from './placeholders.js';
import { isDistinctive, isPasswordHash, isRandomUuid, tokenize, unpadToken, withClaims } from './tokens.js';

interface Origins {
  /** The values given out in place of sequence values. */
  readonly provisional: ReadonlySet<string>;
  /** Whether the app sent this UUID to the database without having received it from anywhere. */
  readonly isMadeUp: (uuid: string) => boolean;
}

/** For each set of labels, the same by unpadded token. A plan may have 100,000, so this is made only once. */
const indexes = new WeakMap<object, ReadonlyMap<string, string>>();

/** Labels the values of a preview that execution will generate anew: `order#1`, `order#1.token`. */
export function* findStandIns(
  changes: readonly ChangeSet[],
  origins: Origins,
): Steps<Record<string, string>> {
  const labels = new Map<string, string>();
  const ordinals = new Map<string, number>();

  for (const { table, action, items } of changes) {
    if (action === 'delete') continue;
    yield* forEachInSteps(items, ({ before, after, unknown }) => {
      const ordinal = (ordinals.get(table.name) ?? 0) + 1;
      ordinals.set(table.name, ordinal);
      (after as Row).forEach((cell, position) => {
        if (cell === null || cell === before?.[position] || labels.has(cell)) return;
        const { name, serial, references } = table.columns[position]!;
        const ownKey = action === 'insert' && !references && table.key.includes(position);
        const generated =
          (serial && origins.provisional.has(cell)) ||
          (ownKey && isRandomUuid(cell) && origins.isMadeUp(cell)) ||
          (unknown?.includes(position) ? isDistinctive(cell) : cell[0] === '$' && isPasswordHash(cell));
        if (generated) labels.set(cell, `${table.name}#${ordinal}${ownKey ? '' : `.${name}`}`);
      });
    });
  }
  let unstored = 0;
  yield* forEachInSteps(
    [...origins.provisional],
    (value) => labels.has(value) || labels.set(value, `sequence#${++unstored}`),
  );
  const byValue: Record<string, string> = {};
  const byToken = new Map<string, string>();
  yield* forEachInSteps([...labels], ([value, label]) =>
    byToken.set(unpadToken(value), (byValue[value] = label)),
  );
  indexes.set(byValue, byToken);
  return byValue;
}

/** What a plan must not show as known: its stand-ins, and the texts of its inline calls' placeholders. */
export function maskedValues(capture: Pick<Capture, 'standIns' | 'inlineCalls'>): Record<string, string> {
  const { standIns, inlineCalls } = capture;
  const placeholders = inlineCalls.flatMap(({ type, leaves }, at) =>
    Object.entries(leaves).map(([path, text]) => [text, `${type}#${at + 1}${path}`] as const),
  );
  if (placeholders.length === 0) return standIns;
  return { ...Object.fromEntries(placeholders.toReversed()), ...standIns };
}

/** Finds a plan's stand-ins in text. A stand-in is a value, such as a new row's id, that execution generates anew. */
export class StandIns {
  #maskPhrases: ((text: string) => string) | undefined;
  readonly #labels: ReadonlyMap<string, string>;

  constructor(labels: Readonly<Record<string, string>>) {
    this.#labels = entryOf(
      indexes,
      labels,
      () => new Map(Object.keys(labels).map((token) => [unpadToken(token), labels[token]!])),
    );
  }

  get size(): number {
    return this.#labels.size;
  }

  labelOf(token: string): string | undefined {
    return this.#labels.get(unpadToken(token));
  }

  /** The text with `{label}` in place of each stand-in. */
  mask(text: string): string {
    if (this.size === 0) return text;
    this.#maskPhrases ??= phraseReplacer(this.#phrases());
    // A JWT may be signed over a provisional id, so it is treated as unknown too.
    if (withClaims(text) !== text) return '{token}';
    return tokenize(this.#maskPhrases(text))
      .map((part) => (this.labelOf(part) === undefined ? part : `{${this.labelOf(part)}}`))
      .join('');
  }

  /** The stand-ins that `tokenize` does not find, each with its `{label}`. */
  #phrases(): Map<string, string> {
    const phrases = [...this.#labels].filter(([text]) => !/^\d+$/.test(text) && !isDistinctive(text));
    return new Map(phrases.map(([text, label]) => [text, `{${label}}`]));
  }
}
