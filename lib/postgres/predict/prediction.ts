import type { RowChange } from '../../plan/capture.js';
import type { Row } from '../../plan/table.js';
import type { Batch, Journal } from '../session/journal.js';
import type { Run, TakenRows } from '../session/run.js';
import type { Overlay } from './overlay.js';
import type { ProvisionalIds } from './provisional.js';

/** A run, with the state that only predicting needs. */
export interface Prediction extends Run {
  readonly overlay: Overlay;
  readonly provisional: ProvisionalIds;
  readonly journal: Journal;
  /** The stored rows that the current statement and its cascades have taken so far. */
  readonly takenRows: TakenRows[];
}

export interface Change extends RowChange {
  readonly id: string;
  /** The run had written this row before. PostgreSQL then checks its foreign keys even if they did not change. */
  readonly wasPending?: boolean;
}

export interface PredictedBatch extends Batch<Change> {
  /** The rows are in the order in which PostgreSQL writes them. That is known for an `INSERT`, not for an `UPDATE`. */
  readonly ordered?: boolean;
  /** When a batch is split into single rows, the batch that this row came from. */
  readonly splitFrom?: PredictedBatch;
  /** Columns that took a new sequence value in every row, and so collide with nothing. */
  readonly fromSequence?: readonly number[];
  /** Columns that a trigger sets, so that no constraint on them can be judged. */
  readonly setByTriggers?: readonly number[];
}

/** The old versions of rows that all have one. */
export function rowsBefore(changes: readonly RowChange[]): Row[] {
  return changes.map(({ before }) => before!);
}

/** The new versions of rows that all have one. */
export function rowsAfter(changes: readonly RowChange[]): Row[] {
  return changes.map(({ after }) => after!);
}
