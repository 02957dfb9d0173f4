import { scanSync } from 'libpg-query';

/** A run of tokens: the first, and one past the last. */
export type Span = readonly [start: number, end: number];

/** Replacements for spans, by their first token. `text` is called only if that span is rendered. */
export type Edits = Map<number, Readonly<{ end: number; text: () => string }>>;

/**
 * A statement's tokens, from PostgreSQL's scanner. Rewrites splice the original text, because printing a syntax tree
 * back can change its meaning.
 */
export class Tokens {
  readonly #words: string[] = [];
  /** Each token with the white space after it. */
  readonly #pieces: string[] = [];
  readonly #byLocation = new Map<number, number>();
  readonly #closing = new Map<number, number>();

  constructor(text: string) {
    const bytes = Buffer.from(text);
    const open: number[] = [];
    scanSync(text).tokens.forEach((token, at, tokens) => {
      const index = this.#words.length;
      if (token.tokenName.endsWith('_COMMENT') || token.text === ';') {
        if (index > 0) this.#pieces[index - 1] += ' ';
        return;
      }
      this.#byLocation.set(token.start, index);
      this.#words.push(token.text.toLowerCase());
      this.#pieces.push(bytes.toString('utf8', token.start, tokens[at + 1]?.start));
      if (token.text === '(' || token.text === '[') open.push(index);
      if (token.text === ')' || token.text === ']') this.#closing.set(open.pop()!, index);
    });
  }

  get all(): Span {
    return [0, this.#words.length];
  }

  /** The token at a location from the syntax tree, which omits a location of zero. */
  at(location = 0): number {
    return this.#byLocation.get(location)!;
  }

  is(index: number, ...words: string[]): boolean {
    return words.includes(this.#words[index]!) && (this.#words[index - 1] !== '.' || words[0] === '*');
  }

  /** The next token, after the whole group if this one opens a bracket. */
  after(index: number): number {
    return (this.#closing.get(index) ?? index) + 1;
  }

  /** The token after a name such as `a.b.c`. */
  afterName(index: number): number {
    return this.#words[index + 1] === '.' ? this.afterName(index + 2) : index + 1;
  }

  /** The tokens of the call at a location, with its arguments. A keyword such as `CURRENT_DATE` has none. */
  call(location: number | undefined): Span {
    const afterName = this.afterName(this.at(location));
    return [this.at(location), this.is(afterName, '(') ? this.after(afterName) : afterName];
  }

  /** The last occurrence of a word at or before a token. */
  back(index: number, word: string): number {
    return this.#words.lastIndexOf(word, index);
  }

  /** The first occurrence of a word outside brackets, or the span's end. It skips `IS DISTINCT FROM`. */
  find([start, end]: Span, word: string): number {
    let index = start;
    while (index < end && !(this.is(index, word) && !this.is(index - 1, 'distinct')))
      index = this.after(index);
    return index;
  }

  /** The items of a comma-separated list. */
  split([start, end]: Span): Span[] {
    const items: Span[] = [];
    for (let from = start; from < end; from = items.at(-1)![1] + 1)
      items.push([from, this.find([from, end], ',')]);
    return items;
  }

  inside(open: number): Span {
    return [open + 1, this.after(open) - 1];
  }

  /** Each `FOR UPDATE` or `FOR SHARE`, with its options. */
  lockingClauses(): Span[] {
    return [...this.#words.keys()].flatMap((start): Span[] => {
      const strength = this.#words.slice(start, start + 4).join(' ');
      const [words] = /^for (update|no key update|share|key share)\b/.exec(strength) ?? [];
      if (!words || !this.is(start, 'for')) return [];
      let end = start + words.split(' ').length;
      if (this.is(end, 'of'))
        do end = this.afterName(end + 1);
        while (this.is(end, ','));
      return [[start, end + (this.is(end, 'nowait') ? 1 : this.is(end, 'skip') ? 2 : 0)]];
    });
  }

  render([start, end]: Span, edits?: Edits): string {
    let text = '';
    for (let index = start; index < end;) {
      const edit = edits?.get(index);
      text += edit ? ` ${edit.text()} ` : this.#pieces[index];
      index = edit?.end ?? index + 1;
    }
    return text;
  }
}
