import { entryOf } from '../multimap.js';
import { forEachInSteps, type Steps } from '../pacing.js';
import { PhraseIndex } from './phrase-index.js';
import { isIndivisible, SHORTEST_TOKEN } from './random-tokens.js';
import { urlDecoded, withClaims } from './tokens.js';

/** `known` values came to the handler: it read them, or was given them. `sent` values came from it. */
export type Origin = 'known' | 'sent';

type Value = string | Buffer | null;

/** Rows of values. They are asked for only if a run has tokens to trace, which most have not. */
type Values = () => readonly (readonly Value[])[];

type Trace = { origin?: Origin };

/** The words of the app's code and configuration, each in its `bareForm`. */
export type Constants = Pick<ReadonlySet<string>, 'has'>;

/** The most that `filterBySent` indexes, and how many characters in a row a text must share with it. */
const [FILTERED_UP_TO, FILTER_WINDOW] = [8192, 6];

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
  *trace(tokens: readonly string[], constants: Constants): Steps<(token: string) => Origin | undefined> {
    const [byToken, byForm] = [new Map<string, Trace>(), new Map<string, Trace>()];
    const index = new PhraseIndex(tokens.length, SHORTEST_TOKEN, (form) => byForm.has(form));
    let untraced = 0;
    yield* forEachInSteps(tokens, (token) => {
      const form = bareForm(token);
      const trace = entryOf(byForm, form, (): Trace => {
        if (constants.has(form)) return { origin: 'known' };
        if (form.length >= SHORTEST_TOKEN) index.add(form);
        untraced++;
        return {};
      });
      byToken.set(token, trace);
    });
    for (const { origin, values } of this.#log) {
      const found = (trace: Trace | undefined): void => {
        if (trace && !trace.origin) [trace.origin, untraced] = [origin, untraced - 1];
      };
      const search = (text: string): void => {
        const whole = byToken.get(text);
        found(whole);
        if (untraced === 0 || (whole && isIndivisible(text))) return;
        index.scan(bareForm(urlDecoded(text)), (form) => found(byForm.get(form)));
      };
      if (untraced > 0) yield* forEachText(values(), search);
    }
    return (token) => byToken.get(token)?.origin;
  }

  /**
   * A quick test for whether a text could hold a token that was sent. One short statement can write 100,000 rows, and
   * then few of them do. Undefined if much was sent.
   */
  filterBySent(): ((text: string) => boolean) | undefined {
    let sent = '';
    for (const { origin, values } of this.#log) {
      for (const row of origin === 'sent' ? values() : []) {
        for (const value of row) if ((sent += textOf(value)).length > FILTERED_UP_TO) return undefined;
      }
    }
    sent = bareForm(urlDecoded(sent));
    const starts = new Set(Array.from(sent, (_character, at) => sent.slice(at, at + FILTER_WINDOW)));
    const index = new PhraseIndex(starts.size, FILTER_WINDOW, (start) => starts.has(start));
    for (const start of starts) if (start.length === FILTER_WINDOW) index.add(start);
    return (text) => {
      let found = false;
      index.scan(bareForm(urlDecoded(text)), () => (found = true));
      return found;
    };
  }
}

/** In lower case, and without what may separate the parts of a token. */
export function bareForm(text: string): string {
  return text.replaceAll(/[ _+/=.()-]+/g, '').toLowerCase();
}

function textOf(value: Value): string {
  return typeof value === 'string' ? value : (value?.toString('hex') ?? '');
}

function* forEachText(rows: ReturnType<Values>, visit: (text: string) => void): Steps {
  const long: string[] = [];
  const take = (text: string): unknown => (text.length > PIECE_LENGTH ? long.push(text) : visit(text));
  // A statement's parameters are one row, of up to 65,535 values.
  yield* forEachInSteps(rows.length === 1 ? rows[0]!.map((value) => [value]) : rows, (row) => {
    for (const value of row) {
      if (value === null || value.length < SHORTEST_TOKEN / 2) continue;
      const text = textOf(value);
      if (text.length >= SHORTEST_TOKEN) take(text);
      if (text.includes('eyJ')) take(withClaims(text));
    }
  });
  for (const text of long) {
    for (let from = 0; from < text.length; from += PIECE_LENGTH, yield)
      visit(text.slice(from, from + PIECE_LENGTH + PIECE_OVERLAP));
  }
}
