import { actionOf } from '../../../plan/net-changes.js';
import type { Action } from '../../../plan/plan.js';
import type { Table, Trigger } from '../../catalog/table.js';
import { inBulkOrInTurn } from '../bulk.js';
import type { Deferred } from '../constraints/deferred-checks.js';
import { runLateChecks, type LateCheck } from '../constraints/late-constraints.js';
import { leavingPartition } from '../constraints/routing.js';
import { rowsAfter, rowsBefore, type PredictedBatch, type Prediction } from '../prediction.js';
import { triggersFor } from './definitions.js';
import { fire, partitionTest, whenHolds, type Transition, type TriggerEvent } from './fire.js';

/** A constraint trigger's rows, waiting for the end of the app's transaction. */
export interface DeferredTrigger {
  readonly kind: 'trigger';
  readonly constraint: Trigger;
  event: TriggerEvent;
}

const ACTIONS: readonly Action[] = ['update', 'delete', 'insert'];

export function hasAfterRowTriggers({ triggers }: Table): boolean {
  return triggers.some(({ before, perRow }) => perRow && !before);
}

/** A row's triggers fire in the order of their names, and those of its foreign keys have names that start like this. */
export function precedesForeignKeys({ name }: Trigger): boolean {
  return name < 'RI_ConstraintTrigger';
}

/** Fires those `AFTER` row triggers of a batch that pass a test, or puts them off if they are deferred. */
export async function fireAfterTriggers(
  prediction: Prediction,
  { table, rows, updated, cause }: PredictedBatch,
  transitionOf: (action: Action) => Transition | undefined,
  test: (trigger: Trigger) => boolean = () => true,
): Promise<void> {
  const isWanted = (trigger: Trigger): boolean => trigger.perRow && !trigger.before && test(trigger);
  if (!table.triggers.some(isWanted)) return;
  const moving = await leavingPartition(prediction, table, rows);
  const changes =
    moving.size === 0
      ? rows
      : rows.flatMap((row) =>
          moving.has(row)
            ? [
                { ...row, after: null },
                { ...row, before: null },
              ]
            : row,
        );

  for (const action of ACTIONS) {
    const triggers = triggersFor({ table, action, updated }, isWanted);
    const own = triggers.length > 0 ? changes.filter((row) => actionOf(row) === action) : [];
    if (own.length === 0) continue;
    const isOn = await partitionTest(
      prediction,
      table,
      action === 'delete' ? rowsBefore(own) : rowsAfter(own),
    );
    for (const trigger of triggers) {
      const event = {
        table,
        action,
        updated,
        isCascade: cause.type === 'cascade',
        transition: transitionOf(action),
        rows: own.filter((_row, at) => isOn(trigger, at)),
      };
      const lanes = event.rows.length > 0 ? await whenHolds(prediction, trigger, event) : [];
      if (!prediction.deferred.isDeferred(trigger)) await fire(prediction, trigger, event, lanes);
      else if (lanes.length > 0) {
        prediction.bulk?.notePostponed();
        const waiting = { ...event, rows: lanes.map((lane) => event.rows[lane]!) };
        prediction.deferred.postpone([{ kind: 'trigger', constraint: trigger, event: waiting }]);
      }
    }
  }
}

/** Runs what has been put off, in its order: constraint triggers, and the checks between them. */
export async function runDeferred(prediction: Prediction, due: readonly Deferred[]): Promise<void> {
  let checks: LateCheck[] = [];
  for (const item of due) {
    if (item.kind !== 'trigger') {
      checks.push(item);
      continue;
    }
    await runLateChecks(prediction, checks);
    checks = [];
    await inBulkOrInTurn(prediction, item.event.rows, (inner, rows) =>
      fire(inner, item.constraint, { ...item.event, rows }, [...rows.keys()]),
    );
  }
  await runLateChecks(prediction, checks);
}
