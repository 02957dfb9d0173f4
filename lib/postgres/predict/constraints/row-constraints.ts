import { unsupported } from '../../../plan/issue.js';
import { differsIn, positionsWhere } from '../../../plan/table.js';
import type { Index } from '../../catalog/table.js';
import { rowsAfter, type Change, type PredictedBatch, type Prediction } from '../prediction.js';
import { ORDINAL, SelectBuilder } from '../rewrite/select-builder.js';
import { isDerivedIn } from '../sequences/derived-rows.js';
import { findCollisions, findMutualCollisions } from './collisions.js';
import {
  duplicate,
  emptyPeriod,
  failedCheck,
  notNull,
  outOfBounds,
  raise,
  type Violation,
} from './violations.js';

interface Fault {
  readonly change: Change;
  readonly violation: Violation;
}

interface IndexCheck {
  readonly outcome: 'passes' | 'fails' | 'depends on order';
  /** The first fault, if the rows are taken in the order of the batch. */
  readonly fault?: Fault | undefined;
  readonly index?: Index;
}

/** Raises what PostgreSQL would while storing these rows: the first fault of the first row that has one. */
export async function checkRows(
  prediction: Prediction,
  batch: PredictedBatch,
  indexes = batch.table.indexes.filter(({ deferrable }) => !deferrable),
): Promise<void> {
  const { rows } = batch;
  if (!rows[0]?.after) return;
  const [invalid, ...indexChecks] = await Promise.all([
    findValueFault(prediction, batch),
    ...indexes.flatMap((index) => [checkPeriod(batch, index), checkIndex(prediction, batch, index)]),
  ]);
  if (invalid || indexChecks.some(({ outcome }) => outcome === 'fails')) {
    const [first] = [invalid, ...indexChecks.map(({ fault }) => fault)]
      .filter((fault) => fault !== undefined)
      .toSorted((a, b) => rows.indexOf(a.change) - rows.indexOf(b.change));
    await raise(prediction, batch.table, first!.change.after!, first!.violation);
  }
  const orderDependent = indexChecks.find(({ outcome }) => outcome === 'depends on order')?.index;
  if (orderDependent) {
    throw unsupported(
      `An update that gives one row another's old value in ${orderDependent.name}, and so depends on row order,`,
      'Make the constraint DEFERRABLE, or update the rows one by one.',
    );
  }
}

/** The rows whose values in these columns are new. None if a trigger sets one, as its value is then unknown. */
export function rowsToCheck(
  { rows, setByTriggers }: PredictedBatch,
  columns: readonly number[],
  always?: (change: Change) => unknown,
): Change[] {
  if (columns.some((at) => setByTriggers?.includes(at))) return [];
  return rows.filter(
    (row) => row.after && (!row.before || always?.(row) || differsIn(columns, row.before, row.after)),
  );
}

/** The first row that breaks a rule by itself: not null, a check, or a partition's bound. */
export async function findValueFault(
  prediction: Prediction,
  { table, rows, setByTriggers = [] }: PredictedBatch,
): Promise<Fault | undefined> {
  const checks = table.checks.filter(({ columns }) => !columns.some((at) => setByTriggers.includes(at)));
  const routed = table.partitions && (table.partitions.map(({ bound }) => bound).join(' OR ') || 'false');
  // The error names the last table that the row could be routed to.
  const routing = (routed ? [...table.branches, { ...table, bound: 'true' }] : []).map(
    ({ bound, schema, relation }) => ({
      test: `(${routed}) IS TRUE OR (${bound}) IS NOT TRUE`,
      violation: outOfBounds({ ...table, schema, relation }),
    }),
  );
  const tests = [
    ...routing,
    ...checks.map((check) => ({ test: check.expression, violation: failedCheck(check) })),
    ...(table.bound && !routed ? [{ test: table.bound, violation: outOfBounds(table) }] : []),
  ];
  const required = positionsWhere(table, (column, at) => column.notNull && !setByTriggers.includes(at));
  const firstNull = rows.findIndex(({ after }) => required.some((at) => after![at] === null));

  if (tests.length > 0) {
    const query = new SelectBuilder(prediction);
    const columns = [...new Set([...table.boundColumns, ...checks.flatMap((check) => check.columns)])];
    const reached = await prediction.likely.inRows(
      rowsAfter(firstNull < 0 ? rows : rows.slice(0, firstNull + (routed ? 1 : 0))),
      columns,
    );
    const cases = tests.map(({ test }, at) => `WHEN (${test}) IS FALSE THEN ${at}`);
    const { rows: failures } = await query.run(
      `SELECT * FROM (SELECT ${ORDINAL}, CASE ${cases.join(' ')} END AS failed FROM ${query.rows(table, reached, columns)} AS r) AS results
       WHERE failed IS NOT NULL LIMIT 1`,
    );
    const [at, failed] = failures[0]?.map(Number) ?? [];
    // PostgreSQL routes a row to its partition first, then looks for nulls, and then runs the checks.
    if (at !== undefined && (at !== firstNull || failed! < routing.length))
      return { change: rows[at]!, violation: tests[failed!]!.violation };
  }
  const change = rows[firstNull];
  if (!change) return undefined;
  const column = table.columns[required.find((at) => change.after![at] === null)!]!;
  return { change, violation: notNull(column) };
}

/** The range in a `WITHOUT OVERLAPS` key may not be empty, since it would then overlap nothing. */
async function checkPeriod(batch: PredictedBatch, { withoutOverlaps, keys }: Index): Promise<IndexCheck> {
  if (!withoutOverlaps) return { outcome: 'passes' };
  const at = keys.at(-1)!.column!;
  const change = rowsToCheck(batch, [at]).find(({ after }) => after![at] === 'empty' || after![at] === '{}');
  if (!change) return { outcome: 'passes' };
  return { outcome: 'fails', fault: { change, violation: emptyPeriod(batch.table.columns[at]!) } };
}

async function checkIndex(prediction: Prediction, batch: PredictedBatch, index: Index): Promise<IndexCheck> {
  const { table, fromSequence, ordered } = batch;
  if (!index.exclusion && index.keys.some(({ column }) => column !== null && fromSequence?.includes(column)))
    return { outcome: 'passes' };
  const changes = rowsToCheck(batch, index.columns).filter(
    (row) => !isDerivedIn(prediction, row, index.columns),
  );
  if (changes.length === 0) return { outcome: 'passes' };
  const rows = rowsAfter(changes);
  const [collisions, groups] = await Promise.all([
    findCollisions(prediction, table, index, rows),
    findMutualCollisions(prediction, table, index, rows),
  ]);
  if (collisions.length === 0 && groups.size === 0) return { outcome: 'passes' };

  // A collision with a row of the same batch is with its old value, which is gone once that row has been written.
  const writeOrder = new Map(changes.map(({ id }, at) => [id, at]));
  const others = collisions.filter(({ probe, id }) => writeOrder.get(id) !== probe);
  const inOrder = others.find(({ probe, id }) => (writeOrder.get(id) ?? Infinity) > probe);
  const change = changes[Math.min(inOrder?.probe ?? Infinity, firstToCollide(groups))];
  const fault = change && { change, violation: duplicate(index, change.after!) };
  if (groups.size > 0 || others.some(({ id }) => !writeOrder.has(id)) || (ordered && fault))
    return { outcome: 'fails', fault };
  return { outcome: ordered || others.length === 0 ? 'passes' : 'depends on order', fault, index };
}

function firstToCollide(groups: ReadonlyMap<number, readonly string[]>): number {
  const takenGroups = new Set<string>();
  for (const [at, own] of [...groups].toSorted(([a], [b]) => a - b)) {
    if (own.some((group) => takenGroups.has(group))) return at;
    for (const group of own) takenGroups.add(group);
  }
  return Infinity;
}
