import type { ChangeSet, EffectSet, RowChange } from '../capture.js';
import type { Cell } from '../table.js';

/** A group of changes as one flat list of cells, which is a third of the size of its rows as JSON. */
interface PackedChanges extends Omit<ChangeSet, 'items'> {
  /** For each row: the old row, if there is one, and then the new row, or only its `columns` for an update. */
  readonly cells: readonly Cell[];
  /** For each row that has unknown cells: the row's index, and then the positions of those cells. */
  readonly unknown: readonly (readonly number[])[];
}

export type Packed = PackedChanges | EffectSet;

export function pack(set: ChangeSet | EffectSet): Packed {
  if (!('table' in set)) return set;
  const { items, ...rest } = set;
  const cells: Cell[] = [];
  const unknown: number[][] = [];
  items.forEach(({ before, after, unknown: positions }, at) => {
    for (const cell of (before ?? after)!) cells.push(cell);
    if (before && after) for (const position of set.columns) cells.push(after[position] ?? null);
    if (positions) unknown.push([at, ...positions]);
  });
  return { ...rest, cells, unknown };
}

export function unpack(packed: Packed): ChangeSet | EffectSet {
  if (!('table' in packed)) return packed;
  const { cells, unknown, ...set } = packed;
  const width = set.table.columns.length;
  const items: RowChange[] = [];
  for (let at = 0; at < cells.length;) {
    const row = cells.slice(at, (at += width));
    const after = set.action === 'update' ? row.slice() : set.action === 'insert' ? row : null;
    if (set.action === 'update') for (const position of set.columns) after![position] = cells[at++]!;
    items.push({ before: set.action === 'insert' ? null : row, after });
  }
  for (const [at, ...positions] of unknown) items[at!] = { ...items[at!]!, unknown: positions };
  return { ...set, items };
}
