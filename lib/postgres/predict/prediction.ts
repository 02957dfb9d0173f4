import type { RowChange } from '../../plan/capture.js';
import type { Cause } from '../../plan/plan.js';
import type { Row } from '../../plan/table.js';
import type { Batch, Journal } from '../session/journal.js';
import type {
  CheckedStatement,
  NestedStatement,
  ReadResult,
  Run,
  TakenRows,
  WriteResult,
} from '../session/run.js';
import type { SettingValues } from '../session/settings.js';
import type { TriggerDeclaration } from '../session/triggers.js';
import type { BulkAccess } from './bulk.js';
import type { DeferredChecks } from './constraints/deferred-checks.js';
import type { Overlay } from './overlay.js';
import type { CallSite } from './rewrite/call-log.js';
import type { LikelyIds } from './sequences/likely-ids.js';
import type { ProvisionalIds } from './sequences/provisional.js';
import type { TriggerSettings } from './triggers/trigger-settings.js';

/** A run, with the state that only predicting needs. */
export interface Prediction extends Run {
  readonly overlay: Overlay;
  readonly provisional: ProvisionalIds;
  readonly likely: LikelyIds;
  readonly journal: Journal;
  readonly deferred: DeferredChecks;
  /** False where the statement is about to run for real, and only the rows that it will change are wanted. */
  readonly checksConstraints: boolean;
  /** The stored rows that the current statement and its cascades have taken so far. */
  readonly takenRows: TakenRows[];
  /** The statements that triggers and functions have run so far, for the app's current one. */
  readonly nested: NestedStatement[];
  /** For each table, how often a foreign key reached a row that something else had reached too. */
  readonly overlaps: Map<number, number>;
  /** The triggers that have fired and could not be followed, so that their declarations stand in for them. */
  readonly declared: Map<string, TriggerDeclaration>;
  readonly triggerSettings: TriggerSettings;
  readonly origin: Origin;
  /** Set while the triggers of many rows are run side by side. */
  readonly bulk?: BulkAccess | undefined;
  readonly engine: Engine;
}

/** Where the statement that is being predicted comes from. */
export interface Origin {
  readonly cause: Cause;
  /** The app's own statement, which `current_query()` gives. */
  readonly query: string;
  /** How many triggers, and how many functions of any kind, it is inside. */
  readonly triggerDepth: number;
  readonly depth: number;
  /** What the `SET` clauses of those functions have changed. */
  readonly settings: SettingValues;
  /** The owner of a `SECURITY DEFINER` function that it is inside, if that is another role. */
  readonly runsAs?: string | undefined;
}

/** Statements run functions, and functions run statements. Each reaches the other through this. */
export interface Engine {
  read(prediction: Prediction, call: CheckedStatement): Promise<ReadResult>;
  write(prediction: Prediction, call: CheckedStatement): Promise<WriteResult>;
  call(prediction: Prediction, site: CallSite, args: Row): Promise<readonly Row[]>;
}

/** Returns a function that takes the predicted state back to now. */
export function checkpoint({ overlay, journal, deferred }: Prediction): () => void {
  const undos = [overlay.checkpoint(), journal.checkpoint(), deferred.checkpoint()];
  return () => undos.forEach((undo) => undo());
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
  /** Columns that a declared trigger sets, so that no constraint on them can be judged. */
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
