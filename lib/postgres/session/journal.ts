import type { RowChange, Write } from '../../plan/capture.js';
import { limitExceeded, type Budget } from '../../plan/limits.js';
import { forEachInSteps, type Steps } from '../../plan/pacing.js';
import type { Cause } from '../../plan/plan.js';
import { rowIdentity, type Row } from '../../plan/table.js';
import type { Table } from '../catalog/table.js';

/** The rows that one statement, or one foreign-key action, changes in one table. */
export interface Batch<Change extends RowChange = RowChange> {
  readonly table: Table;
  readonly cause: Cause;
  readonly rows: readonly Change[];
  /** The columns given a value in inserted rows, and in updated ones. */
  readonly inserted?: readonly number[];
  readonly updated?: readonly number[];
  readonly sources?: Write['sources'];
}

export interface Notification {
  readonly channel: string;
  readonly payload: string;
  /** The channel's name is written out in the SQL, and so gives away no row's value. */
  readonly isNamed: boolean;
}

/** A run's writes and notifications so far, in order. */
export class Journal {
  readonly writes: Write[] = [];
  readonly notifications: Notification[] = [];
  #rows = 0;
  #tally: { counted: number; distinct: number; written: Set<string> } | undefined;

  constructor(private readonly budget: Budget) {}

  get rows(): number {
    return this.#rows;
  }

  *record({ table, cause, rows, inserted = [], updated = [], sources }: Batch): Steps {
    const [existing, added]: [RowChange[], RowChange[]] = [[], []];
    let size = 0;
    yield* forEachInSteps(rows, (row) => {
      size += sizeOf(row.before) + sizeOf(row.after);
      (row.before ? existing : added).push(row);
    });
    this.#rows += rows.length;
    this.budget.spend('bytes', size);
    if (existing.length > 0) this.writes.push({ table, cause, assigned: updated, sources, rows: existing });
    if (added.length > 0) this.writes.push({ table, cause, assigned: inserted, rows: added });
    const { limits } = this.budget;
    if (this.#rows > limits.rows && this.#distinctRows() > limits.rows) throw limitExceeded(limits, 'rows');
  }

  /** Counts a row once, however often it is written. That is slow, so it waits until the plain count is too high. */
  #distinctRows(): number {
    const tally = (this.#tally ??= { counted: 0, distinct: 0, written: new Set() });
    for (const { table, rows } of this.writes.slice(tally.counted)) {
      const keyOf = (row: Row): string => `${table.name}\n${rowIdentity(table, row)}`;
      tally.distinct += rows.filter(({ before }) => !before || !tally.written.has(keyOf(before))).length;
      for (const { after } of rows) if (after) tally.written.add(keyOf(after));
    }
    tally.counted = this.writes.length;
    return tally.distinct;
  }

  checkpoint(): () => void {
    const [length, rows, notified] = [this.writes.length, this.#rows, this.notifications.length];
    return () => {
      if (length < (this.#tally?.counted ?? 0)) this.#tally = undefined;
      this.writes.length = length;
      this.notifications.length = notified;
      this.#rows = rows;
    };
  }
}

function sizeOf(row: Row | null): number {
  return row?.reduce((bytes, cell) => bytes + (cell?.length ?? 0) + 1, 0) ?? 0;
}
