import { snakeCase } from '../column-names.js';
import { entryOf } from '../multimap.js';
import { randomnessOf } from './randomness.js';
import { jwtsIn, keyBefore, PASSWORD_HASH, urlDecoded, UUID, withClaims } from './tokens.js';

export const SHORTEST_TOKEN = 8;

/** Anything longer is content, such as a file in base64, and has to stay as it is. */
const LONGEST_TOKEN = 1024;

/** A word with more parts is judged only as a whole. */
const MAX_PARTS = 16;

const UNMISTAKABLE = new RegExp(`${UUID}|${PASSWORD_HASH}`, 'gi');
const RANDOM_UUID = new RegExp(`^(?=.{14}[^35])${UUID}$`, 'i');
const RUN = /[\w+/-]{8}[\w+/-]*={0,2}/g;
const WORD = /[\w-]{8}[\w-]*/g;
const PART = /[A-Za-z\d]+/g;
/** A hexadecimal token, a ULID or a cuid, between a word's other parts. */
const SINGLE_CASE_PART = /(?<![A-Za-z\d])(?:[a-z\d]{20,}|[A-Z\d]{20,})(?![A-Za-z\d])/g;
/** How multer's manual names a file: the time, and a random number. */
const TIME_AND_NUMBER = /(?<!\d)(\d{13})[-_]\d{5,17}(?!\d)/;

const ID_NAME = /(^|_)(u?u?id|key|token|code|slug|nonce|secret|salt|hash|ref|reference|state|file_?name)s?$/;
/** Codes that are built from abbreviations and digits, and so can look random. */
const CODE_NAME =
  /(^|_)(sku|mpn|iban|vin|plate|model|(post|postal|zip|product|item|part)_?(code|number|no))s?$/;

/** What a text is stored as, which is evidence beside its looks. */
export interface Place {
  /** The name of its column, if it has one. */
  readonly name: string;
  /** It is a new row's key. */
  readonly isKey?: boolean;
}

type Expectation = 'key' | 'id' | 'code' | 'text';

/** What the latest names say of their values. A large plan has the same few in every row. */
const byName = new Map<string, Expectation>();

/** The `randomnessOf` that a word must exceed, when it is at least 20, 16, 10 and 8 characters long. */
const THRESHOLDS: Readonly<Record<Expectation, Readonly<Record<'mixedCase' | 'singleCase', number[]>>>> = {
  key: { mixedCase: [-20, -16, -15, -15], singleCase: [-5, -5, -5, -5] },
  id: { mixedCase: [-16, -12, -11, -11], singleCase: [-5, -2, 0, 0] },
  code: { mixedCase: [-12, -6, 0, Infinity], singleCase: [Infinity, Infinity, Infinity, Infinity] },
  text: { mixedCase: [-12, -6, 4, Infinity], singleCase: [-2, 3, Infinity, Infinity] },
};

/**
 * Visits the words of a text that could be generated tokens, and says whether each looks like one. Whether it is one
 * depends on where it came from.
 */
export function forEachToken(
  whole: string,
  place: Place,
  visit: (token: string, looksRandom: boolean) => void,
): void {
  if (whole.length < SHORTEST_TOKEN) return;
  if (whole.length === 36 && RANDOM_UUID.test(whole)) return visit(whole, true);
  for (const jwt of jwtsIn(whole)) visit(jwt, true);
  const text = withoutEscapes(withClaims(whole)).replaceAll(UNMISTAKABLE, (token) => {
    // A UUID of version 3 or 5 is computed from a name.
    visit(token, token[0] === '$' || !'35'.includes(token[14]!));
    return '|';
  });
  for (const { 0: run, index } of text.matchAll(RUN)) {
    if (run.length > LONGEST_TOKEN) continue;
    const isWhole = run.length === text.trimStart().length;
    const name = isWhole ? place.name : nameBefore(text, index);
    // Most words of a sentence end here.
    if (name === undefined && run.length < 16 && !/.[A-Z]/.test(run)) continue;
    const expected = expectationOf(name ?? place.name, isWhole && place.isKey, name !== undefined);
    if (isBase64(run, text[index - 1])) visit(run, looksRandom(run, expected));
    else for (const [word] of run.matchAll(WORD)) visitWord(word, word === run ? expected : 'text', visit);
  }
}

/** Whether a word that does not look random could still be, as one in a million random words is. */
export function couldBeRandom(word: string): boolean {
  return /[a-z]/i.test(word) && randomnessOf(word) > -22;
}

/** Whether a token has only one part, or is a UUID, a password's hash or a JWT, whose parts mean nothing apart. */
export function isIndivisible(token: string): boolean {
  return (token.length === 36 && RANDOM_UUID.test(token)) || /^[A-Za-z\d]*$|^\$|\./.test(token);
}

/** Each stretch of a word that starts and ends with one of its parts: `a`, `a-b`, `a-b-c`, `b`, `b-c` and `c`. */
export function stretchesOf(word: string): string[] {
  const parts = [...word.matchAll(PART)];
  if (parts.length > MAX_PARTS) return [word];
  return parts
    .flatMap(({ index }, at) => parts.slice(at).map((last) => word.slice(index, last.index + last[0].length)))
    .filter(({ length }) => length >= SHORTEST_TOKEN);
}

function visitWord(
  word: string,
  expected: Expectation,
  visit: (token: string, looks: boolean) => void,
): void {
  const rest =
    word.length < 22
      ? word
      : word.replaceAll(SINGLE_CASE_PART, (part) => {
          if (part === word || !looksRandom(part, expected)) return part;
          visit(part, true);
          return ' ';
        });
  if (rest === word) return visit(word, looksRandom(word, expected));
  for (const [other] of rest.replaceAll(/[_-]? [_-]?/g, ' ').matchAll(WORD))
    visit(other, looksRandom(other, 'text'));
}

function looksRandom(word: string, expected: Expectation): boolean {
  if (!/[a-z]/i.test(word) && (expected === 'key' || expected === 'id') && isSnowflake(word)) return true;
  const time = word.length > 18 && TIME_AND_NUMBER.exec(word)?.[1];
  if (time && Math.abs(Number(time) - Date.now()) < 600_000) return true;
  if (exceedsThreshold(word, expected)) return !encodesText(word);
  // Ordinary words around a token, as in `my-first-post-<token>`, must not outweigh it.
  return (
    word.length > 21 &&
    /[A-Z]|[a-z\d]{16}/.test(word) &&
    stretchesOf(word).some((stretch) => stretch.length >= 16 && exceedsThreshold(stretch, 'text'))
  );
}

function exceedsThreshold(word: string, expected: Expectation): boolean {
  const [hasLower, hasUpper, { length }] = [/[a-z]/.test(word), /[A-Z]/.test(word), word];
  const thresholds = THRESHOLDS[expected][hasLower && hasUpper ? 'mixedCase' : 'singleCase'];
  const threshold = thresholds[length >= 20 ? 0 : length >= 16 ? 1 : length >= 10 ? 2 : 3]!;
  return (hasLower || hasUpper) && threshold < Infinity && randomnessOf(word) > threshold;
}

function nameBefore(text: string, at: number): string | undefined {
  return /["=]$|: $/.test(text.slice(Math.max(0, at - 2), at)) ? keyBefore(text, at) : undefined;
}

function expectationOf(name: string, isKey: boolean | undefined, isNamed: boolean): Expectation {
  if (byName.size > 1000) byName.clear();
  const named = entryOf(byName, name, () => {
    const words = snakeCase(name);
    return CODE_NAME.test(words) ? 'code' : ID_NAME.test(words) ? 'id' : 'text';
  });
  return named === 'code' ? named : isKey ? 'key' : isNamed ? named : 'text';
}

/** A number this long is no amount and no counter, unless it starts with the present month. */
function isSnowflake(word: string): boolean {
  return /^\d{16,20}$/.test(word) && !word.startsWith(new Date().toISOString().slice(0, 7).replace('-', ''));
}

/** Whether the slashes in a run belong to one token in base64, and not to a path. */
function isBase64(run: string, before = ' '): boolean {
  if (run.length < 16 || /[_-]/.test(run) || !/[A-Z]/.test(run) || !/[a-z]/.test(run)) return false;
  if (run.endsWith('=')) return run.length % 4 === 0 || run.includes('/');
  return run.includes('+') || (run.includes('/') && run.length % 4 === 0 && !'.:'.includes(before));
}

function encodesText(token: string): boolean {
  const isHex = /^[\da-f]+$/.test(token);
  if (token.length < 16 || !(isHex || (token.length % 4 !== 1 && /[A-Z]/.test(token)))) return false;
  const bytes = Buffer.from(token, isHex ? 'hex' : 'base64');
  return bytes.length >= 12 && !/[^\P{C}\t\n\r]|\uFFFD/u.test(bytes.toString());
}

/**
 * Puts a space in place of each escape, whose letters would seem to belong to the next word: `\n`, `%20`, `\x`. Base64
 * that was encoded for a URL is decoded, and set apart from the path around it.
 */
function withoutEscapes(text: string): string {
  const setApart = (part: string): string => {
    const decoded = urlDecoded(part);
    return decoded !== part && /^[A-Za-z\d+/]+={0,2}$/.test(decoded) ? ` ${decoded} ` : part;
  };
  const decoded = text.includes('%')
    ? text.replaceAll(/[\w%-]+/g, setApart).replaceAll(/%[\dA-F]{2}/g, ' ')
    : text;
  return /^(["[{]|\\x)/.test(text) ? decoded.replaceAll(/\\+(?:[nrtx]|u[\da-f]{4})/g, ' ') : decoded;
}
