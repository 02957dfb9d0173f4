import { unsupported } from '../../../plan/issue.js';
import { differsIn, positionsWhere } from '../../../plan/table.js';
import type { Index } from '../../catalog/table.js';
import type { Change, PredictedBatch, Prediction } from '../prediction.js';
import { ORDINAL, SelectBuilder } from '../rewrite/select-builder.js';
import { findCollisions, findMutualCollisions } from './collisions.js';
import { duplicate, failedCheck, notNull, outOfBounds, raise, type Violation } from './violations.js';

interface Fault {
  readonly change: Change;
  readonly violation: Violation;
}

interface Verdict {
  readonly outcome: 'passes' | 'fails' | 'depends on order';
  /** The first fault, if the rows are taken in the order of the batch. */
  readonly fault?: Fault | undefined;
}

/** Raises what PostgreSQL would while storing these rows: the first fault of the first row that has one. */
export async function checkRows(
  prediction: Prediction,
  batch: PredictedBatch,
  indexes = immediateIndexes(batch),
): Promise<void> {
  const { rows } = batch;
  if (!rows[0]?.after) return;
  const [invalid, ...verdicts] = await Promise.all([
    findValueFault(prediction, batch),
    ...indexes.map((index) => judgeIndex(prediction, batch, index)),
  ]);
  if (invalid || verdicts.some(({ outcome }) => outcome === 'fails')) {
    const [first] = [invalid, ...verdicts.map(({ fault }) => fault)]
      .filter((fault) => fault !== undefined)
      .toSorted((a, b) => rows.indexOf(a.change) - rows.indexOf(b.change));
    await raise(prediction, batch.table, first!.change.after!, first!.violation);
  }
  const doubtful = indexes[verdicts.findIndex(({ outcome }) => outcome === 'depends on order')];
  if (doubtful) {
    throw unsupported(
      `An update that gives one row another's old value in ${doubtful.name}, and so depends on row order,`,
      'Make the constraint DEFERRABLE, or update the rows one by one.',
    );
  }
}

/** The rows whose values in these columns are new, and known well enough to be judged. */
export function rowsToCheck(
  { rows, triggered }: PredictedBatch,
  columns: readonly number[],
  always?: (change: Change) => unknown,
): Change[] {
  if (columns.some((at) => triggered?.includes(at))) return [];
  return rows.filter(
    (row) => row.after && (!row.before || always?.(row) || differsIn(columns, row.before, row.after)),
  );
}

function immediateIndexes({ table }: PredictedBatch): Index[] {
  return table.indexes.filter(({ deferrable }) => !deferrable);
}

/** The first row that breaks a rule by itself: not null, a check, or a partition's bound. */
export async function findValueFault(
  prediction: Prediction,
  { table, rows, triggered = [] }: PredictedBatch,
): Promise<Fault | undefined> {
  const checks = table.checks.filter(({ columns }) => !columns.some((at) => triggered.includes(at)));
  const routed = table.partitions && (table.partitions.map(({ bound }) => bound).join(' OR ') || 'false');
  const tests = [
    ...(routed ? [{ test: `(${routed}) IS TRUE`, violation: outOfBounds(table) }] : []),
    ...checks.map((check) => ({ test: check.expression, violation: failedCheck(check) })),
    ...(table.bound && !routed ? [{ test: table.bound, violation: outOfBounds(table) }] : []),
  ];
  const required = positionsWhere(table, (column, at) => column.notNull && !triggered.includes(at));
  const firstNull = rows.findIndex(({ after }) => required.some((at) => after![at] === null));

  if (tests.length > 0) {
    const query = new SelectBuilder(prediction);
    const columns =
      routed || table.bound ? undefined : [...new Set(checks.flatMap((check) => check.columns))];
    const reached = rows
      .slice(0, firstNull < 0 ? undefined : firstNull + (routed ? 1 : 0))
      .map(({ after }) => after!);
    const cases = tests.map(({ test }, at) => `WHEN (${test}) IS FALSE THEN ${at}`);
    const { rows: failures } = await query.run(
      `SELECT * FROM (SELECT ${ORDINAL}, CASE ${cases.join(' ')} END AS failed FROM ${query.rows(table, reached, columns)} AS r) AS results
       WHERE failed IS NOT NULL LIMIT 1`,
    );
    const [at, failed] = failures[0]?.map(Number) ?? [];
    // A row is routed to its partition before its nulls are looked at, and checked after.
    if (at !== undefined && (at !== firstNull || failed === 0))
      return { change: rows[at]!, violation: tests[failed!]!.violation };
  }
  const change = rows[firstNull];
  return (
    change && {
      change,
      violation: notNull(table.columns[required.find((at) => change.after![at] === null)!]!),
    }
  );
}

async function judgeIndex(prediction: Prediction, batch: PredictedBatch, index: Index): Promise<Verdict> {
  const { table, fresh, ordered } = batch;
  if (!index.exclusion && index.keys.some(({ column }) => column !== null && fresh?.includes(column)))
    return { outcome: 'passes' };
  const changes = rowsToCheck(batch, index.columns);
  if (changes.length === 0) return { outcome: 'passes' };
  const rows = changes.map(({ after }) => after!);
  const [collisions, claims] = await Promise.all([
    findCollisions(prediction, table, index, rows),
    findMutualCollisions(prediction, table, index, rows),
  ]);
  if (collisions.length === 0 && claims.size === 0) return { outcome: 'passes' };

  // A collision with a row of the same batch is with its old value, which is gone once that row has had its turn.
  const turns = new Map(changes.map(({ id }, at) => [id, at]));
  const others = collisions.filter(({ probe, id }) => turns.get(id) !== probe);
  const inOrder = others.find(({ probe, id }) => (turns.get(id) ?? Infinity) > probe);
  const change = changes[Math.min(inOrder?.probe ?? Infinity, firstRival(claims))];
  const fault = change && { change, violation: duplicate(index, change.after!) };
  if (claims.size > 0 || others.some(({ id }) => !turns.has(id)) || (ordered && fault))
    return { outcome: 'fails', fault };
  return { outcome: ordered || others.length === 0 ? 'passes' : 'depends on order', fault };
}

function firstRival(claims: ReadonlyMap<number, readonly string[]>): number {
  const claimed = new Set<string>();
  for (const [at, own] of [...claims].toSorted(([a], [b]) => a - b)) {
    if (own.some((claim) => claimed.has(claim))) return at;
    for (const claim of own) claimed.add(claim);
  }
  return Infinity;
}
