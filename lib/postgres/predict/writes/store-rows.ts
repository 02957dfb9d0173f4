import { paced } from '../../../plan/pacing.js';
import type { Action } from '../../../plan/plan.js';
import { PartitionMapping } from '../../catalog/partitions.js';
import { accessName, inBulkOrInTurn } from '../bulk.js';
import { checkRows } from '../constraints/row-constraints.js';
import type { Change, PredictedBatch, Prediction } from '../prediction.js';
import { hasBeforeRowTriggers, withBeforeTriggers } from '../triggers/before-row.js';
import type { TableWrite } from '../triggers/statement-triggers.js';

/** What one statement, or one foreign-key action, has written to one table. */
export interface StoredWrite extends TableWrite {
  /** The rows as the table that was named has them. */
  readonly named: PredictedBatch;
  /** The same, as the run records them: for a partition, under the whole table. */
  readonly batch: PredictedBatch;
}

/** Decides what becomes of an upsert's rows, once its `BEFORE INSERT` triggers have had them. */
export type ConflictResolver = (prediction: Prediction, batch: PredictedBatch) => Promise<PredictedBatch>;

/**
 * Takes proposed rows through their `BEFORE` triggers and their constraints, and adds them to the overlay. A trigger
 * sees the earlier rows of its statement, so where that can matter the rows go one at a time.
 */
export async function storeRows(
  prediction: Prediction,
  proposed: PredictedBatch,
  { actions, snapshot }: Readonly<{ actions: readonly Action[]; snapshot: number }>,
  resolveConflicts?: ConflictResolver,
): Promise<StoredWrite> {
  const { table } = proposed;
  const hasTriggers = hasBeforeRowTriggers(table) && proposed.rows.length > 0;
  const store = async (
    inner: Prediction,
    rows: readonly Change[],
  ): Promise<[PredictedBatch, PredictedBatch]> => {
    if (hasTriggers) inner.bulk?.note('change', [accessName(inner, table)]);
    const offered = await withBeforeTriggers(inner, { ...proposed, rows }, actions[0]!, snapshot);
    const named = resolveConflicts ? await resolveConflicts(inner, offered) : offered;
    const batch = await toWholeTable(inner, named);
    if (inner.checksConstraints) await checkRows(inner, batch);
    await paced(inner.journal.record(batch));
    inner.overlay.add(batch.table, batch.rows);
    inner.provisional.noteColumns(batch.table, batch.rows[0]?.after);
    return [named, batch];
  };
  const parts = hasTriggers
    ? await inBulkOrInTurn(prediction, proposed.rows, store)
    : [await store(prediction, proposed.rows)];
  const [named, batch] = [joined(parts.map(([part]) => part)), joined(parts.map(([, part]) => part))];
  return { table, actions, updated: named.updated, named, batch };
}

async function toWholeTable(prediction: Prediction, batch: PredictedBatch): Promise<PredictedBatch> {
  const mapping = new PartitionMapping(prediction.catalog, batch.table);
  if (!mapping.isNeeded) return batch;
  // Only the partition itself rejects a row that belongs in another.
  if (prediction.checksConstraints) await checkRows(prediction, batch, []);
  const fromSequence = mapping.positions(batch.fromSequence);
  const setByTriggers = mapping.positions(batch.setByTriggers);
  return { ...mapping.batch(batch), ordered: batch.ordered, fromSequence, setByTriggers };
}

function joined(parts: readonly PredictedBatch[]): PredictedBatch {
  return parts.length === 1 ? parts[0]! : { ...parts[0]!, rows: parts.flatMap(({ rows }) => rows) };
}
