import { entryOf, groupBy } from '../multimap.js';
import { pick, type Row } from '../table.js';
import { unpadded } from '../unknowns/tokens.js';
import type { Expected, Matcher } from './matcher.js';

/** Rows that differ only in open values nearly always come in the same order, so the search is short. */
const SEARCH_DEPTH = 200;

export interface Unpaired {
  readonly planned: readonly Expected[];
  readonly observed: readonly Row[];
}

/** Pairs rows that have no key to go by, one to one, and returns those left over on each side. */
export function pairOff(planned: readonly Expected[], observed: readonly Row[], matcher: Matcher): Unpaired {
  const taken = new Set<number>();
  const keyOf = (cells: readonly unknown[]): string => unpadded(JSON.stringify(cells));
  const indexes = new Map<string, Map<string, number[]>>();

  /** The observed rows that agree on every cell already settled, last first. */
  const candidates = ({ cells, unknown }: Expected, exact: boolean): number[] => {
    const settled = cells.map((cell, position) =>
      unknown?.includes(position) ? undefined : matcher.resolve(cell, exact),
    );
    const positions = [...settled.keys()].filter((position) => settled[position] !== undefined);
    const index = entryOf(indexes, positions.join(), () =>
      groupBy([...observed.keys()].toReversed(), (at) => keyOf(pick(observed[at]!, positions))),
    );
    return index.get(keyOf(positions.map((position) => settled[position]))) ?? [];
  };

  const take = (row: Expected, exact: boolean): boolean => {
    const queue = candidates(row, exact);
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

  const unmatched = planned.filter((row) => !take(row, true) && !take(row, false));
  return { planned: unmatched, observed: observed.filter((_row, at) => !taken.has(at)) };
}
