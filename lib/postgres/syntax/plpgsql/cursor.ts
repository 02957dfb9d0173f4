import { scanSync } from 'libpg-query';

interface Token {
  /** In lower case, with any quotes. */
  readonly word: string;
  readonly text: string;
  /** Its text with the white space after it, or a space in place of a comment. */
  piece: string;
  readonly line: number;
}

const NESTING: Readonly<Record<string, number>> = { '(': 1, '[': 1, ')': -1, ']': -1 };

/** Reads a function's body token by token, with PostgreSQL's own scanner. */
export class Cursor {
  readonly #tokens: Token[] = [];
  #at = 0;

  constructor(source: string) {
    const bytes = Buffer.from(source);
    let [line, counted] = [1, 0];
    scanSync(source).tokens.forEach(({ start, text, tokenName }, at, tokens) => {
      for (; counted < start; counted++) if (bytes[counted] === 0x0a) line++;
      const piece = bytes.toString('utf8', start, tokens[at + 1]?.start);
      if (!tokenName.endsWith('_COMMENT')) this.#tokens.push({ word: text.toLowerCase(), text, piece, line });
      else if (this.#tokens.length > 0) this.#tokens.at(-1)!.piece += ' ';
    });
  }

  get line(): number {
    return (this.#tokens[this.#at] ?? this.#tokens.at(-1))?.line ?? 1;
  }

  get isAtEnd(): boolean {
    return this.#at >= this.#tokens.length;
  }

  peek(ahead = 0): string {
    return this.#tokens[this.#at + ahead]?.word ?? '';
  }

  /** Moves past these words, if they all come next. */
  take(...words: string[]): boolean {
    const isNext = words.every((word, ahead) => this.peek(ahead) === word);
    if (isNext) this.#at += words.length;
    return isNext;
  }

  expect(...words: string[]): void {
    if (!this.take(...words)) throw new SyntaxError(`${words.join(' ').toUpperCase()} was expected`);
  }

  /** The next token, as it is written. */
  next(): string {
    if (this.isAtEnd) throw new SyntaxError('the body ends early');
    return this.#tokens[this.#at++]!.text;
  }

  identifier(): string {
    const text = this.next();
    return text.startsWith('"')
      ? text.slice(1, -1).replaceAll('""', '"')
      : text.replaceAll(/[A-Z]/g, (letter) => letter.toLowerCase());
  }

  /** A name such as `a.b`. */
  dottedName(): string[] {
    const names = [this.identifier()];
    while (this.take('.')) names.push(this.identifier());
    return names;
  }

  list<Item>(read: () => Item, separator = ','): Item[] {
    const items = [read()];
    while (this.take(separator)) items.push(read());
    return items;
  }

  /** A list in brackets, or no items if no bracket comes next. */
  bracketedList<Item>(read: () => Item): Item[] {
    if (!this.take('(')) return [];
    const items = this.list(read);
    this.expect(')');
    return items;
  }

  /** The text up to the first of these words outside brackets, or up to the statement's end. */
  until(...words: string[]): string {
    let [text, depth] = ['', 0];
    for (; !this.isAtEnd && this.peek() !== ';'; this.#at++) {
      if (depth === 0 && words.includes(this.peek()) && this.peek(-1) !== '.') break;
      depth += Object.hasOwn(NESTING, this.peek()) ? NESTING[this.peek()]! : 0;
      text += this.#tokens[this.#at]!.piece;
    }
    return text.trim();
  }

  /** Finds out something about what comes next, without moving on. */
  lookAhead<Result>(read: () => Result): Result {
    const start = this.#at;
    const result = read();
    this.#at = start;
    return result;
  }
}
