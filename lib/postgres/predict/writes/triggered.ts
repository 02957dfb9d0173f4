import { actionOf } from '../../../plan/net-changes.js';
import type { Action } from '../../../plan/plan.js';
import { affectedBy, positionsNamed } from '../../catalog/table.js';
import { checkWrite } from '../../session/triggers.js';
import type { PredictedBatch, Prediction } from '../prediction.js';

/** Vets the triggers that a batch fires, and marks the columns that they set as unknown. */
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
      return [
        action,
        affectedBy(
          table,
          positionsNamed(
            table,
            declarations.flatMap(({ sets = [] }) => sets),
          ),
        ),
      ];
    }),
  );
  const triggered = [...new Set([...(batch.triggered ?? []), ...[...setBy.values()].flat()])];
  if (triggered.length === 0) return batch;
  const marked = rows.map((row) => ({
    ...row,
    unknown: [...(row.unknown ?? []), ...(setBy.get(actionOf(row)) ?? [])],
  }));
  return { ...batch, triggered, rows: marked };
}
