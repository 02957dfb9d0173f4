import type { RowChange, Write } from '../plan/capture.js';
import { limitExceeded, type Budget } from '../plan/limits.js';
import type { Cause } from '../plan/plan.js';
import type { Row } from '../plan/table.js';
import type { Table } from './catalog/table.js';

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

/** A run's writes so far, in order. */
export class Journal {
  readonly writes: Write[] = [];
  #rows = 0;

  constructor(private readonly budget: Budget) {}

  get rows(): number {
    return this.#rows;
  }

  /** How many more rows the run may change. */
  get room(): number {
    return this.budget.limits.rows - this.#rows;
  }

  record({ table, cause, rows, inserted = [], updated = [], sources }: Batch): void {
    if (rows.length > this.room) throw limitExceeded(this.budget.limits, 'rows');
    this.#rows += rows.length;
    this.budget.spend(
      'bytes',
      rows.reduce((bytes, { before, after }) => bytes + sizeOf(before) + sizeOf(after), 0),
    );
    const [existing, added] = [rows.filter(({ before }) => before), rows.filter(({ before }) => !before)];
    if (existing.length > 0) this.writes.push({ table, cause, assigned: updated, sources, rows: existing });
    if (added.length > 0) this.writes.push({ table, cause, assigned: inserted, rows: added });
  }

  checkpoint(): () => void {
    const [length, rows] = [this.writes.length, this.#rows];
    return () => {
      this.writes.length = length;
      this.#rows = rows;
    };
  }
}

function sizeOf(row: Row | null): number {
  return row?.reduce((bytes, cell) => bytes + (cell?.length ?? 0) + 1, 0) ?? 0;
}
