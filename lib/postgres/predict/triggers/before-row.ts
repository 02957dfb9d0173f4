import { unsupported } from '../../../plan/issue.js';
import { actionOf } from '../../../plan/net-changes.js';
import { forEachInSteps, paced } from '../../../plan/pacing.js';
import type { Action } from '../../../plan/plan.js';
import { positionsWhere } from '../../../plan/table.js';
import { partitionRootOf } from '../../catalog/partitions.js';
import { inUtc, type Table, type Trigger } from '../../catalog/table.js';
import { checkWrite } from '../../session/triggers.js';
import { databaseError } from '../../wire/errors.js';
import { quote } from '../../wire/sql.js';
import { leavingPartition } from '../constraints/routing.js';
import { outOfBounds } from '../constraints/violations.js';
import { rowsAfter, rowsBefore, type Change, type PredictedBatch, type Prediction } from '../prediction.js';
import { SelectBuilder } from '../rewrite/select-builder.js';
import { withGeneratedCells } from '../sequences/derived-rows.js';
import { givenColumns, selectNewRows } from '../writes/new-row.js';
import { withDeclarations, withDeclarationsOfMoves } from './declared.js';
import { triggersFor, type Firing } from './definitions.js';
import { fire, partitionTest, whenHolds } from './fire.js';

const isBeforeRow = ({ before, perRow }: Trigger): boolean => before && perRow;

export function hasBeforeRowTriggers({ triggers }: Table): boolean {
  return triggers.some(isBeforeRow);
}

/**
 * What `BEFORE` row triggers make of those rows of a batch that have this action. A row for which one returns null is
 * left out. `snapshot` is that of the batch's statement.
 */
export async function withBeforeTriggers(
  prediction: Prediction,
  offered: PredictedBatch,
  action: Action,
  snapshot: number,
): Promise<PredictedBatch> {
  const { table } = offered;
  checkWrite(prediction, table, action);
  if (action !== 'insert') assertUntouched(prediction, offered, snapshot);
  if (table.triggers.length === 0) return offered;
  const declared = await withDeclarations(prediction, offered, action);
  const batch = action === 'update' ? await withDeclarationsOfMoves(prediction, declared) : declared;
  const proposed = batch.rows.filter((row) => actionOf(row) === action);
  if (!hasBeforeRowTriggers(table) || proposed.length === 0) return batch;

  let outcomes = await fireInOrder(prediction, { table, action, updated: batch.updated }, proposed);
  if (action === 'update' && table.partitions && !batch.inserted)
    outcomes = await withMoves(prediction, table, outcomes);
  let next = 0;
  const rows = batch.rows
    .map((row) => (actionOf(row) === action ? outcomes[next++] : row))
    .filter((row) => row !== undefined);
  if (action !== 'insert') {
    assertUntouched(prediction, { ...batch, rows }, snapshot);
    return { ...batch, rows };
  }

  const isSet = (at: number): boolean =>
    outcomes.some(
      (row, place) =>
        row && (row.after![at] !== proposed[place]!.after![at] || isNewlyUnknown(row, proposed[place]!, at)),
    );
  const set = positionsWhere(table, ({ generated }, at) => !generated && isSet(at));
  const inserted = [...new Set([...batch.inserted!, ...set])];
  return { ...batch, rows, inserted, fromSequence: batch.fromSequence?.filter((at) => !set.includes(at)) };
}

function isNewlyUnknown(row: Change, proposed: Change, at: number): unknown {
  return row.unknown?.includes(at) && !proposed.unknown?.includes(at);
}

/** A row as triggers have left it, or undefined if one has skipped it. */
type Outcome = Change | undefined;

async function fireInOrder(
  prediction: Prediction,
  firing: Firing,
  proposed: readonly Change[],
): Promise<Outcome[]> {
  const { table, action } = firing;
  const triggers = triggersFor(firing, isBeforeRow);
  if (triggers.length === 0) return [...proposed];
  const isOn = await partitionTest(
    prediction,
    table,
    action === 'insert' ? rowsAfter(proposed) : rowsBefore(proposed),
  );
  const hasGenerated = action !== 'delete' && table.columns.some(({ generated }) => generated);
  const outcomes: Outcome[] = hasGenerated
    ? proposed.map((row) => withoutGenerated(table, row))
    : [...proposed];
  for (const trigger of triggers) {
    const places = [...outcomes.keys()].filter((at) => outcomes[at] && isOn(trigger, at));
    const event = { ...firing, rows: places.map((at) => outcomes[at]!) };
    const lanes = places.length > 0 ? await whenHolds(prediction, trigger, event) : [];
    const returned = await fire(prediction, trigger, event, lanes);
    if (!returned) continue;
    await paced(
      forEachInSteps(lanes, (lane) => {
        const [row, change] = [returned.row(lane), event.rows[lane]!];
        const isAsItWas = action === 'delete' || row === change.after;
        outcomes[places[lane]!] = !row
          ? undefined
          : isAsItWas
            ? change
            : { ...change, after: inUtc(table, row), unknown: returned.unknown[lane] };
      }),
    );
    if (action === 'insert')
      await assertInPartition(
        prediction,
        table,
        trigger,
        event.rows,
        places.map((at) => outcomes[at]),
      );
  }
  return hasGenerated ? withGenerated(prediction, table, outcomes) : outcomes;
}

/** A row that an update moves is deleted from one partition and inserted into another, and fires their triggers. */
async function withMoves(
  prediction: Prediction,
  table: Table,
  outcomes: readonly Outcome[],
): Promise<Outcome[]> {
  const moving = [
    ...(await leavingPartition(
      prediction,
      table,
      outcomes.filter((row) => row !== undefined),
    )),
  ];
  if (moving.length === 0) return [...outcomes];
  const deleted = await fireInOrder(
    prediction,
    { table, action: 'delete' },
    moving.map((row) => ({ ...row, after: null })),
  );
  const leaving = moving.filter((_row, at) => deleted[at]);
  const arriving = await fireInOrder(
    prediction,
    { table, action: 'insert' },
    leaving.map((row) => ({ ...row, before: null })),
  );
  if (arriving.includes(undefined))
    throw unsupported(
      `A move between the partitions of ${table.name} whose insert a trigger skips, so that the row is lost,`,
    );
  const moved = new Map<Outcome, Outcome>(moving.map((row) => [row, undefined]));
  leaving.forEach((row, at) => moved.set(row, { ...arriving[at]!, before: row.before }));
  return outcomes.map((row) => (moved.has(row) ? moved.get(row) : row));
}

/** Generated columns are computed after these triggers, and are null in them. */
function withoutGenerated({ columns }: Table, row: Change): Change {
  return { ...row, after: row.after!.map((cell, at) => (columns[at]!.generated ? null : cell)) };
}

async function withGenerated(prediction: Prediction, table: Table, outcomes: Outcome[]): Promise<Outcome[]> {
  const given = givenColumns(table);
  const kept = outcomes.filter((row) => row !== undefined);
  if (kept.length === 0) return outcomes;
  const completed = await withGeneratedCells(prediction, table, kept, async () => {
    const query = new SelectBuilder(prediction);
    const positions = given.map((column) => table.columns.indexOf(column));
    const select = `SELECT ${given.map(({ name }) => quote(name)).join(', ')}
      FROM ${query.rows(table, rowsAfter(kept), positions)} AS r`;
    const { rows } = await query.run(selectNewRows(table, select, 'completed'));
    return rows.map((row) => inUtc(table, row));
  });
  let next = 0;
  return outcomes.map((row) => row && completed[next++]);
}

/** A new row has been routed before its triggers run, and they may not send it elsewhere. */
async function assertInPartition(
  prediction: Prediction,
  table: Table,
  trigger: Trigger,
  given: readonly Change[],
  outcomes: readonly Outcome[],
): Promise<void> {
  const changed = table.partitions
    ? outcomes.filter((row, at): row is Change => row !== undefined && row !== given[at])
    : [];
  if (changed.length === 0) return;
  const isOn = await partitionTest(prediction, table, rowsAfter(changed));
  if (changed.every((_row, at) => isOn(trigger, at))) return;
  if (!trigger.inherited) throw outOfBounds({ ...table, ...trigger.on, partitions: null })(trigger.on);
  throw databaseError(
    '0A000',
    'moving row to another partition during a BEFORE FOR EACH ROW trigger is not supported',
  );
}

/** PostgreSQL does not change a row that the statement's own triggers or functions have got to first. */
function assertUntouched(
  { overlay, catalog }: Prediction,
  { table, rows }: PredictedBatch,
  snapshot: number,
): void {
  const whole = partitionRootOf(catalog, table);
  if (!overlay.changedThrough(whole)) return;
  const touched = rows.find(({ id, before }) => before && (overlay.get(whole, id)?.order ?? -1) >= snapshot);
  if (!touched) return;
  const message = `tuple to be ${touched.after ? 'updated' : 'deleted'} was already modified by an operation triggered by the current command`;
  throw databaseError('27000', message);
}
