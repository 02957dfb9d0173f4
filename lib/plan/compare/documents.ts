import { withoutEscapedQuotes } from '../json.js';
import { isDeeperText, MAX_ENCODED_DEPTH } from '../nesting.js';
import { atOnce } from '../pacing.js';
import type { Cell } from '../table.js';
import type { Matcher } from './matcher.js';
import { unmatchedRows } from './pairing.js';

// The members of a JSON object are stored in the order of their keys. Where a key holds a stand-in, the real key has
// another place in that order, so such a document is compared member by member.

const PUNCTUATION = /"[^"]*"|[[\]{},:]/g;

/** How many of a member's own fields help to find its counterpart, without trying every member against every other. */
const HINTS = 8;

/** Whether two JSON texts are the same but for the order of their members. Undefined if the first is not JSON. */
export function sameDocument(planned: string, observed: string, matcher: Matcher): boolean | undefined {
  if (!isDocument(planned)) return undefined;
  if (planned[0] !== observed[0] || !isDocument(observed)) return false;
  const same = (a: string, b: string): boolean => matcher.differences({ cells: [a] }, [b]).length === 0;
  if (planned[0] === '"') return same(JSON.parse(planned) as string, JSON.parse(observed) as string);
  const [expected, actual] = [piecesOf(planned), piecesOf(observed)];
  if (expected.length !== actual.length) return false;
  if (planned[0] === '[') return expected.every((item, at) => same(item, actual[at]!));

  const members = membersOf(expected).map((cells) => ({
    cells,
    unknown: matcher.hasStandInKey(cells[1]!) ? [...cells.keys()].slice(2) : undefined,
    isKeyKnown: matcher.resolve(cells[0]!, true) !== undefined,
  }));
  const [known, open] = [members.filter((m) => m.isKeyKnown), members.filter((m) => !m.isKeyKnown)];
  const matched = open.length > 1 && matcher.postpone() ? known : [...known, ...open];
  return atOnce(unmatchedRows(matched, membersOf(actual), matcher)).every(([missing]) => !missing);
}

function isDocument(text: string): boolean {
  if (!/^["[{]/.test(text) || isDeeperText(text, MAX_ENCODED_DEPTH)) return false;
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Each member as a row: its key, its value, and the hints. */
function membersOf(pieces: readonly string[]): Cell[][] {
  return Array.from({ length: pieces.length / 2 }, (_member, at) => {
    const [key, value] = [pieces[2 * at]!, pieces[2 * at + 1]!];
    const fields = value[0] === '{' ? piecesOf(value) : [];
    return [key, value, ...Array.from({ length: HINTS }, (_hint, nth) => fields[2 * nth + 1] ?? null)];
  });
}

/** The texts of an array's items, or of an object's keys and values in turn. Parsing them would round long numbers. */
function piecesOf(text: string): string[] {
  const pieces: string[] = [];
  let [depth, from] = [0, 1];
  for (const { 0: mark, index } of withoutEscapedQuotes(text).matchAll(PUNCTUATION)) {
    if (mark === '[' || mark === '{') depth++;
    else if (mark === ']' || mark === '}') depth--;
    if (depth === 0 || (depth === 1 && (mark === ',' || mark === ':'))) {
      pieces.push(text.slice(from, index).trim());
      from = index + 1;
    }
  }
  return pieces[0] === '' ? [] : pieces;
}
