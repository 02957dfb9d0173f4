// Text that people write, or that code builds from words and numbers, is cheap to describe: letters come in
// pronounceable runs, and seldom alternate with digits or change case. A random token is not. So a word is priced twice,
// in bits: as such text, and as characters drawn evenly from its alphabet. The difference says which is likelier.

const [LOWER, UPPER, DIGIT, SEPARATOR] = [0, 1, 2, 3];

/** The price of a character's class, by the class of the character before it. */
const CLASS_BITS = [
  [0.3, 5, 5.5, 3],
  [1, 0.8, 4, 2.5],
  [6, 5, 0.4, 2.5],
  [1, 2, 2, 8],
];

/** The price of each letter from a to z, by how common it is in words. */
const LETTER_BITS = [
  3.5, 5.8, 4.7, 4.7, 3.1, 6, 5.4, 5.1, 3.7, 8.2, 6.6, 4.4, 5.1, 3.9, 3.8, 5.1, 8.8, 3.9, 3.9, 3.8, 4.9, 6.4,
  6.5, 8, 6.2, 7.6,
];

/** What a letter costs on top of that, by how many consonants it makes in a row. */
const CONSONANT_RUN_BITS = [-0.6, -0.4, 0.3, 1.5, 3];

/** An abbreviation such as `XL` or `TSH` may have any letters. */
const [ABBREVIATION_LENGTH, ABBREVIATION_BITS] = [4, 4.7];

const VOWELS = new Set(Array.from('aeiouy', (vowel) => vowel.charCodeAt(0) - 97));

/** How many bits likelier it is that a word was drawn at random than written. Negative for ordinary text. */
export function randomnessOf(word: string): number {
  let [bits, previous, run, consonants, classes] = [0, SEPARATOR, 0, 0, 0];
  for (let at = 0; at < word.length; at++) {
    const code = word.charCodeAt(at);
    const kind = classOf(code);
    bits += CLASS_BITS[previous]![kind]!;
    if (previous === UPPER && kind === LOWER && run > 1) bits += 4;
    run = kind === previous ? run + 1 : 1;
    if (kind === DIGIT) bits += code === 48 ? 2.2 : 3.5;
    if (kind >= DIGIT) consonants = 0;
    else {
      const letter = (code | 32) - 97;
      consonants = VOWELS.has(letter) ? 0 : kind === UPPER && run === 1 ? 1 : consonants + 1;
      const inWord = LETTER_BITS[letter]! + CONSONANT_RUN_BITS[Math.min(consonants, 4)]!;
      const startsWord = at < run || classOf(word.charCodeAt(at - run)) === SEPARATOR;
      const mayAbbreviate = kind === UPPER && run <= ABBREVIATION_LENGTH && startsWord;
      bits += mayAbbreviate ? Math.min(inWord, ABBREVIATION_BITS) : inWord;
    }
    classes |= 1 << (previous = kind);
  }
  return bits - word.length * Math.log2(alphabetSize(word, classes));
}

function classOf(code: number): number {
  if (code >= 97 && code <= 122) return LOWER;
  return code >= 65 && code <= 90 ? UPPER : code >= 48 && code <= 57 ? DIGIT : SEPARATOR;
}

function alphabetSize(word: string, classes: number): number {
  const has = (kind: number): boolean => (classes & (1 << kind)) !== 0;
  if (has(SEPARATOR) || (has(LOWER) && has(UPPER))) return 64;
  return (has(LOWER) || has(UPPER)) && /^[\da-f]+$/i.test(word) ? 16 : 36;
}
