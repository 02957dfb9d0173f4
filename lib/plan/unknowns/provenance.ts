import { forEachInSteps, type Steps } from '../pacing.js';
import { PhraseIndex } from './phrase-index.js';
import { SHORTEST_TOKEN } from './random-tokens.js';
import { urlDecoded, withClaims } from './tokens.js';

/** `known` values came to the handler: it read them, or was given them. `sent` values came from it. */
export type Origin = 'known' | 'sent';

type Value = string | Buffer | null;

/** Rows of values. They are asked for only if a run has tokens to trace, which most have not. */
type Values = () => readonly (readonly Value[])[];

/** A longer text is searched in pieces, which overlap by more than a token's length. */
const [PIECE_LENGTH, PIECE_OVERLAP] = [65_536, 4096];

/** What came to a handler and went from it, in order. Whichever way a value went first tells where it is from. */
export class Provenance {
  readonly #log: { origin: Origin; values: Values }[] = [];
  #isRecording = true;

  note(origin: Origin, values: Values): void {
    if (this.#isRecording) this.#log.push({ origin, values });
  }

  /** For a text that has to be made at once, since the handler may go on to change what it describes. */
  noteText(origin: Origin, makeText: () => string): void {
    if (!this.#isRecording) return;
    const text = makeText();
    this.note(origin, () => [[text]]);
  }

  /** For a text that counts as known from the start, whenever it is noted. */
  noteGiven(text: string): void {
    this.#log.unshift({ origin: 'known', values: () => [[text]] });
  }

  /** Lets go of what was noted, and notes no more. */
  stop(): void {
    this.#isRecording = false;
    this.#log.length = 0;
  }

  /**
   * Tells where each of these tokens is from, if it was seen. Case and punctuation do not count, and a token may be part
   * of a longer text. So a slug is traced to its title, and an account number to the same with spaces.
   */
  *trace(tokens: readonly string[]): Steps<(token: string) => Origin | undefined> {
    const index = new PhraseIndex(tokens.length, SHORTEST_TOKEN);
    const untraced = new Set<string>();
    const forms = new Map<string, string>();
    yield* forEachInSteps(tokens, (token) => {
      const form = bareForm(token);
      forms.set(token, form);
      if (form.length >= SHORTEST_TOKEN) index.add(form);
      untraced.add(form);
    });
    const origins = new Map<string, Origin>();
    for (const { origin, values } of this.#log) {
      const found = (form: string): unknown => untraced.delete(form) && origins.set(form, origin);
      const search = (text: string): void => {
        const form = forms.get(text) ?? bareForm(urlDecoded(text));
        found(form);
        if (untraced.size > 0) index.scan(form, found);
      };
      if (untraced.size > 0) yield* forEachText(values(), search);
    }
    return (token) => origins.get(forms.get(token)!);
  }
}

/** In lower case, and without what may separate the parts of a token. */
export function bareForm(text: string): string {
  return text.replaceAll(/[ _+/=.()-]+/g, '').toLowerCase();
}

function* forEachText(rows: ReturnType<Values>, visit: (text: string) => void): Steps {
  const long: string[] = [];
  const take = (text: string): unknown => (text.length > PIECE_LENGTH ? long.push(text) : visit(text));
  // A statement's parameters are one row, of up to 65,535 values.
  yield* forEachInSteps(rows.length === 1 ? rows[0]!.map((value) => [value]) : rows, (row) => {
    for (const value of row) {
      if (value === null || value.length < SHORTEST_TOKEN / 2) continue;
      const text = typeof value === 'string' ? value : value.toString('hex');
      if (text.length >= SHORTEST_TOKEN) take(text);
      if (text.includes('eyJ')) take(withClaims(text));
    }
  });
  for (const text of long) {
    for (let from = 0; from < text.length; from += PIECE_LENGTH, yield)
      visit(text.slice(from, from + PIECE_LENGTH + PIECE_OVERLAP));
  }
}
