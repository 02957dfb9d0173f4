import { groupInSteps, type Steps } from '../pacing.js';
import { pick, type Row } from '../table.js';
import { unpadded } from '../unknowns/tokens.js';
import type { Expected, Matcher } from './matcher.js';

/** How many candidates a row is tried against. Few are needed, since rows nearly always keep their order. */
const SEARCH_DEPTH = 200;

type Leftover = [planned: Expected | undefined, observed: Row | undefined];

/** Matches rows that have no key, one to one. Returns the rows left over on each side, lined up in order. */
export function* unmatchedRows(planned: Expected[], observed: Row[], matcher: Matcher): Steps<Leftover[]> {
  const taken = new Set<number>();
  const keyOf = (cells: readonly unknown[]): string => unpadded(JSON.stringify(cells));
  const indexes = new Map<string, Map<string, number[]>>();

  /** The positions of the observed rows that agree on every cell whose value is already known, last first. */
  function* candidates({ cells, unknown }: Expected, exact: boolean): Steps<number[]> {
    const known = cells.map((cell, position) =>
      unknown?.includes(position) ? undefined : matcher.resolve(cell, exact),
    );
    const positions = [...known.keys()].filter((position) => known[position] !== undefined);
    let index = indexes.get(positions.join());
    if (!index) {
      index = yield* groupInSteps([...observed.keys()].toReversed(), (at) =>
        keyOf(pick(observed[at]!, positions)),
      );
      indexes.set(positions.join(), index);
    }
    return index.get(keyOf(positions.map((position) => known[position]))) ?? [];
  }

  const take = (row: Expected, queue: number[]): boolean => {
    for (let at = queue.length - 1, tried = 0; at >= 0 && tried < SEARCH_DEPTH; at--) {
      const candidate = queue[at]!;
      const free = !taken.has(candidate);
      if (free && matcher.differences(row, observed[candidate]!).length > 0) {
        tried++;
        continue;
      }
      queue.splice(at, 1);
      taken.add(candidate);
      if (free) return true;
    }
    return false;
  };

  const unmatched: Expected[] = [];
  for (const [at, row] of planned.entries()) {
    if (!take(row, yield* candidates(row, true)) && !take(row, yield* candidates(row, false)))
      unmatched.push(row);
    if (at % 32 === 31) yield;
  }
  const unexpected = observed.filter((_row, at) => !taken.has(at));
  return zip(unmatched, unexpected);
}

export function zip<A, B>(a: readonly A[], b: readonly B[]): [A | undefined, B | undefined][] {
  return Array.from({ length: Math.max(a.length, b.length) }, (_item, index) => [a[index], b[index]]);
}
