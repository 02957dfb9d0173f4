import { actionOf } from '../../../plan/net-changes.js';
import type { Action } from '../../../plan/plan.js';
import { affectedBy, positionsNamed } from '../../catalog/table.js';
import { checkWrite } from '../../session/triggers.js';
import type { PredictedBatch, Prediction } from '../prediction.js';

/** Checks that the triggers a batch fires are declared, and marks the columns that they set as unknown. */
export function withTriggers(
  prediction: Prediction,
  batch: PredictedBatch,
  actions: readonly Action[],
): PredictedBatch {
  const { table, rows, updated = [] } = batch;
  const setBy = new Map(
    actions.map((action) => {
      const anyRows = rows.some((row) => actionOf(row) === action);
      const declarations = checkWrite(prediction, table, { action, assigned: updated, anyRows });
      const names = declarations.flatMap(({ sets = [] }) => sets);
      return [action, affectedBy(table, positionsNamed(table, names))];
    }),
  );
  const setByTriggers = [...new Set([...(batch.setByTriggers ?? []), ...[...setBy.values()].flat()])];
  if (setByTriggers.length === 0) return batch;
  const marked = rows.map((row) => ({
    ...row,
    unknown: [...(row.unknown ?? []), ...(setBy.get(actionOf(row)) ?? [])],
  }));
  return { ...batch, setByTriggers, rows: marked };
}
