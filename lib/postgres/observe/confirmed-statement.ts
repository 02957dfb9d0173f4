import type { RowChange } from '../../plan/capture.js';
import { Blocker } from '../../plan/issue.js';
import { Budget } from '../../plan/limits.js';
import { mapInSteps, paced } from '../../plan/pacing.js';
import { Predictor, type SharedState } from '../predict/predictor.js';
import { recoverable } from '../predict/rewrite/recoverable.js';
import { Journal, type Batch, type Notification } from '../session/journal.js';
import type { Run } from '../session/run.js';
import { isPredicted } from '../wire/errors.js';
import type { Result } from '../wire/pipeline.js';
import { unaccounted, type Audit } from './audit.js';
import { Confirmation, type ReturnedRows } from './confirm.js';

/** A statement for which `RETURNING` cannot show all that changes. */
export interface HiddenWork<Predicted> {
  predict(predictor: Predictor): Promise<Predicted>;
  send(): Promise<Result>;
  returned?(predicted: Predicted, result: Result): Promise<ReturnedRows | undefined>;
}

export interface Observed {
  readonly result: Result;
  readonly batches: readonly Batch[];
  readonly notifications?: readonly Notification[];
}

/**
 * Runs a statement whose cascades, triggers or functions write. Its rows are predicted first and confirmed afterwards,
 * and the server's row counters must show that there were no others.
 */
export async function runAndConfirm<Predicted>(
  run: Run,
  audit: Audit,
  state: SharedState,
  work: HiddenWork<Predicted>,
): Promise<Observed> {
  const { connection } = run;
  const budget = new Budget(run.budget.limits);
  const predictor = new Predictor({ ...run, budget }, new Journal(budget), state);
  const { prediction } = predictor;
  const earlier = state.deferred.waiting;
  const earlierCount = earlier.length;
  const predicted = await recoverable(connection, () => work.predict(predictor), { discard: true }).catch(
    async (error: unknown) => {
      if (!isPredicted(error) && !(error instanceof Blocker)) throw error;
      // The statement may be about to fail, and the app then gets the server's own error.
      if (!(error instanceof Blocker) || error.code !== 'limit_exceeded') await work.send();
      throw error instanceof Blocker ? error : unaccounted(error.table ?? 'a table');
    },
  );
  await audit.allow([...state.declared.values()].flatMap(({ writes = [] }) => writes));

  // The savepoint's own transaction id marks the rows that the statement writes.
  connection.defer('SAVEPOINT plannable_statement');
  const [result, reconcile] = await audit.count(() => work.send());
  const confirmation = new Confirmation(prediction, audit);
  await confirmation.run(await work.returned?.(predicted, result));
  connection.defer('RELEASE plannable_statement');

  const asReal = ({ before, after }: RowChange): RowChange => ({
    before: before && confirmation.realRow(before),
    after: after && confirmation.realRow(after),
  });
  const tables = new Map(prediction.overlay.tables.map((table) => [table.name, table]));
  const batches: Batch[] = [];
  for (const { table, cause, assigned, rows } of prediction.journal.writes)
    batches.push({
      table: tables.get(table.name)!,
      cause,
      inserted: assigned,
      updated: assigned,
      rows: await paced(mapInSteps(rows, asReal)),
    });
  const overlaps = new Map(prediction.overlaps);
  for (const [oid, count] of state.declared.size > 0 ? confirmation.updatedAgain : [])
    overlaps.set(oid, (overlaps.get(oid) ?? 0) + count);
  reconcile({ batches, overlaps });

  const { waiting } = state.deferred;
  for (const item of waiting.slice(waiting === earlier ? earlierCount : 0))
    if (item.kind === 'trigger') item.event = { ...item.event, rows: item.event.rows.map(asReal) };
  // Equal notifications count once, and a later statement's will have the real keys in them.
  const notifications = prediction.journal.notifications.map((sent) => ({
    ...sent,
    payload: confirmation.realText(sent.payload),
  }));
  return { result, batches, notifications };
}
