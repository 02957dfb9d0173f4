import type { ChangeSet, RowChange, Write } from './capture.js';
import { entryOf } from './multimap.js';
import { forEachInSteps, mapInSteps, type Steps } from './pacing.js';
import { positionsWhere, type Cell, type TableShape } from './table.js';

/** What the declared triggers that have fired in a run may change unseen. None of it is compared. */
export class DeclaredChanges {
  readonly #written = new Set<string>();
  /** By table, the names of the columns that are set. */
  readonly #set = new Map<string, Set<string>>();

  add(table: TableShape, sets: readonly string[], writes: readonly string[]): void {
    for (const name of writes) this.#written.add(name.replace(/^public\./, ''));
    for (const name of sets) entryOf(this.#set, table.name, () => new Set()).add(name);
  }

  /** A declaration may leave out a table's schema. */
  mayWrite({ name }: TableShape): boolean {
    return this.#written.has(name) || this.#written.has(name.slice(name.indexOf('.') + 1));
  }

  /** Takes what the triggers may have changed out of the comparison of these net changes. */
  *exempt(sets: readonly ChangeSet[], writes: readonly Write[]): Steps<ChangeSet[]> {
    const counts = this.#set.size > 0 ? yield* countValues(sets) : undefined;
    const exempted: ChangeSet[] = [];
    for (const set of sets) {
      const items = counts ? yield* this.#withoutRepeats(set, counts) : set.items;
      exempted.push({
        ...set,
        items,
        ...(this.mayWrite(set.table) && { compared: ownColumns(set, writes) }),
      });
    }
    return exempted;
  }

  /**
   * A column that a trigger sets still holds what the handler gave it. If that value stands elsewhere too, it is
   * dropped here, or the other places would be expected to get whatever the trigger sets.
   */
  *#withoutRepeats(
    { table, action, columns, items }: ChangeSet,
    counts: ReadonlyMap<Cell, number>,
  ): Steps<readonly RowChange[]> {
    const names = this.#set.get(table.name);
    const given = positionsWhere(table, ({ name }, at) => names?.has(name) && columns.includes(at));
    if (given.length === 0 || action === 'delete') return items;
    return yield* mapInSteps(items, (row) => {
      const isRepeat = (cell: Cell, at: number): unknown =>
        given.includes(at) && row.unknown?.includes(at) && counts.get(cell)! > 1;
      return { ...row, after: row.after!.map((cell, at) => (isRepeat(cell, at) ? null : cell)) };
    });
  }
}

/** The key, and the columns that the run's own writes have assigned. */
function ownColumns({ table, action, columns }: ChangeSet, writes: readonly Write[]): number[] {
  if (action === 'insert') return [...table.key, ...columns];
  const updates = writes.filter((write) => write.table.name === table.name && write.rows[0]?.before);
  return [...new Set([...table.key, ...updates.flatMap(({ assigned }) => assigned)])];
}

function* countValues(sets: readonly ChangeSet[]): Steps<Map<Cell, number>> {
  const counts = new Map<Cell, number>();
  for (const { items } of sets)
    yield* forEachInSteps(items, ({ after }) =>
      after?.forEach((cell) => counts.set(cell, (counts.get(cell) ?? 0) + 1)),
    );
  return counts;
}
