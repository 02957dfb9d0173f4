import type { Capture, ChangeSet } from '../capture.js';
import type { Steps } from '../pacing.js';
import { forEachNewValue } from '../unknowns/new-values.js';
import { StandIns } from '../unknowns/stand-ins.js';

/**
 * Marks the columns for which a public route's handler makes up values. What they hold already may be an earlier
 * reset token that is still valid, and a stranger must not find it in the row that a new one replaces.
 */
export function* markTokenColumns({ changes, standIns }: Capture): Steps<ChangeSet[]> {
  const unknowns = new StandIns(standIns);
  const found = new Set<string>();
  for (const set of changes.filter(({ table }) => table.anonymous)) {
    yield* forEachNewValue([set], (cell, { column }, _ordinal, isUnknown) => {
      const { name, kind, serial, references, named } = column;
      const path = `${set.table.name}.${name}`;
      if (found.has(path) || serial || references || named || kind === 'timestamp') return;
      if (isUnknown || unknowns.mask(cell) !== cell) found.add(path);
    });
  }
  return changes.map((set) => {
    if (found.size === 0 || set.action === 'insert') return set;
    const columns = set.table.columns.map((column) =>
      found.has(`${set.table.name}.${column.name}`) ? { ...column, holdsTokens: true as const } : column,
    );
    return { ...set, table: { ...set.table, columns } };
  });
}
