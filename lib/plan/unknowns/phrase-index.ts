/** How many of a phrase's first characters are hashed, at most. */
const LONGEST_WINDOW = 8;

/** An odd multiplier, which mixes each character into the hash's high bits. */
const MIX = 0x9e3779b1;

/** Finds any of many phrases in a text, in one pass over it. A plan may have 100,000, too many for a pattern. */
export class PhraseIndex {
  /** The lengths that phrases have, longest first. */
  readonly #lengths: number[] = [];
  /** For the hash of each start, one bit for each length, modulo 32, that a phrase with that start has. */
  readonly #lengthsByStart: Int32Array;
  readonly #shift: number;
  readonly #window: number;

  /** It is sized for `count` phrases, of which none is shorter than `shortest`. Its owner keeps them, and has `isPhrase`. */
  constructor(
    count: number,
    shortest: number,
    private readonly isPhrase: (text: string) => boolean,
  ) {
    this.#shift = Math.max(10, Math.clz32(count) - 5);
    this.#lengthsByStart = new Int32Array(2 ** (32 - this.#shift));
    this.#window = Math.min(shortest, LONGEST_WINDOW);
  }

  add(phrase: string): void {
    const { length } = phrase;
    let hash = 0;
    for (let at = 0; at < this.#window; at++) hash = Math.imul(hash + phrase.charCodeAt(at), MIX);
    this.#lengthsByStart[hash >>> this.#shift]! |= 1 << length;
    if (this.#lengths.includes(length)) return;
    this.#lengths.push(length);
    this.#lengths.sort((a, b) => b - a);
  }

  /** Visits every occurrence, overlapping ones too: from left to right, and at one place the longest first. */
  scan(text: string, visit: (phrase: string, at: number) => void): void {
    const window = this.#window;
    let hash = 0;
    let oldestWeight = 1;
    for (let end = 0; end < text.length; end++) {
      if (end < window) oldestWeight = Math.imul(oldestWeight, MIX);
      else hash -= Math.imul(text.charCodeAt(end - window), oldestWeight);
      hash = Math.imul(hash + text.charCodeAt(end), MIX);
      const start = end + 1 - window;
      const lengthBits = this.#lengthsByStart[hash >>> this.#shift]!;
      if (lengthBits === 0 || start < 0) continue;
      for (const length of this.#lengths) {
        if ((lengthBits & (1 << length)) === 0 || start + length > text.length) continue;
        const found = text.slice(start, start + length);
        if (this.isPhrase(found)) visit(found, start);
      }
    }
  }
}
