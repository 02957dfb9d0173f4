import type { RowChange } from '../../plan/capture.js';
import type { Batch, Journal } from '../session/journal.js';
import type { Run, TakenRows } from '../session/run.js';
import type { Overlay } from './overlay.js';
import type { Provisional } from './provisional.js';

/** A run, with the state that only predicting needs. */
export interface Prediction extends Run {
  readonly overlay: Overlay;
  readonly provisional: Provisional;
  readonly journal: Journal;
  /** Those of the statement in hand. */
  readonly selections: TakenRows[];
}

export interface Change extends RowChange {
  readonly id: string;
  /** Its old version is itself pending, which makes PostgreSQL check its foreign keys whatever changed. */
  readonly rewritten?: boolean;
}

export interface PredictedBatch extends Batch<Change> {
  /** The rows are in the order that PostgreSQL takes them, which an `UPDATE` does not promise. */
  readonly ordered?: boolean;
  /** For one row taken out of a batch, that batch. */
  readonly whole?: PredictedBatch;
  /** Columns that took a new sequence value in every row, and so collide with nothing. */
  readonly fresh?: readonly number[];
  /** Columns that a trigger sets, so that no constraint on them can be judged. */
  readonly triggered?: readonly number[];
}
