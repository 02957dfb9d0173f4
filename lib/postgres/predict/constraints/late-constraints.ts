import { pick, type Row } from '../../../plan/table.js';
import { positionsOf, type ForeignKey, type Index, type Table } from '../../catalog/table.js';
import { Reference } from '../cascades/reference.js';
import { rowsBefore, type Change, type PredictedBatch, type Prediction } from '../prediction.js';
import { isDerivedIn } from '../sequences/derived-rows.js';
import { findCollisions } from './collisions.js';
import { rowsToCheck } from './row-constraints.js';
import { duplicate, missingParent, raise, stillReferenced, type Violation } from './violations.js';

/** A constraint that is checked after its statement, or at commit if it is deferred. */
export type LateCheck = Readonly<
  { table: Table; rows: readonly Change[] } & (
    | { kind: 'unique'; constraint: Index; writtenWith: PredictedBatch }
    | { kind: 'has parent'; constraint: ForeignKey }
    | { kind: 'no children'; constraint: ForeignKey }
  )
>;

interface LateFault {
  readonly change: Change;
  /** The version of the row that is at fault. */
  readonly row: Row;
  readonly violation: Violation;
}

/** The checks that storing these rows calls for, in the order of the triggers that make them. */
export function lateChecksOf(batch: PredictedBatch, inTrigger = false): LateCheck[] {
  const { table } = batch;
  const checks: LateCheck[] = [];
  // An unchanged foreign key can fail only in the middle of a cascade, when the rows are taken one by one, or in
  // a trigger, which may change a row before it has been checked.
  const isRechecked = ({ wasPending }: Change): unknown => wasPending && (inTrigger || batch.splitFrom);
  for (const constraint of table.outgoing) {
    const rows = rowsToCheck(batch, positionsOf(table, constraint.childColumns), isRechecked);
    checks.push({ kind: 'has parent', table, constraint, rows });
  }
  for (const constraint of table.indexes.filter(({ deferrable }) => deferrable)) {
    const rows = rowsToCheck(batch, constraint.columns);
    checks.push({ kind: 'unique', table, constraint, rows, writtenWith: batch.splitFrom ?? batch });
  }
  return checks.filter(({ rows }) => rows.length > 0);
}

/** Runs the checks, and raises the violation of the row that was written first. */
export async function runLateChecks(prediction: Prediction, checks: readonly LateCheck[]): Promise<void> {
  const keys = checks.flatMap(({ kind, constraint }) =>
    kind === 'unique' ? [] : [constraint.parent, constraint.child],
  );
  await prediction.catalog.resolve(keys);
  const found = await Promise.all(checks.map((check) => faultOf(prediction, check)));
  const [first] = found
    .flatMap((fault, at) => (fault ? [{ ...fault, table: checks[at]!.table }] : []))
    .map((fault) => ({ ...fault, order: prediction.overlay.get(fault.table, fault.change.id)!.order }))
    .toSorted((a, b) => a.order - b.order);
  if (first) await raise(prediction, first.table, first.row, first.violation);
}

async function faultOf(prediction: Prediction, check: LateCheck): Promise<LateFault | undefined> {
  if (check.kind === 'no children')
    return orphanFault(prediction, new Reference(prediction.catalog, check.constraint), check.rows);
  // A late check sees the current version of each row, and skips rows that have been deleted since.
  const columns =
    check.kind === 'unique'
      ? check.constraint.columns
      : positionsOf(check.table, check.constraint.childColumns);
  const live = check.rows.flatMap((change) => {
    const row = prediction.overlay.get(check.table, change.id)?.current;
    return row && !isDerivedIn(prediction, change, columns) ? [{ change, row }] : [];
  });
  if (check.kind === 'has parent')
    return parentFault(prediction, new Reference(prediction.catalog, check.constraint), live);

  const rows = live.map(({ row }) => row);
  const collisions = await findCollisions(prediction, check.table, check.constraint, rows);
  if (collisions.every(({ probe, id }) => id === live[probe]!.change.id)) return undefined;
  // When two new rows collide, PostgreSQL reports the one that was written later.
  const written = rowsToCheck(check.writtenWith, check.constraint.columns);
  const order = new Map(written.map(({ id }, at) => [id, at]));
  const later = collisions.find(
    ({ probe, id }) => (order.get(id) ?? -1) < order.get(live[probe]!.change.id)!,
  );
  const violator = later && live[later.probe];
  return violator && { ...violator, violation: duplicate(check.constraint, violator.row) };
}

async function parentFault(
  prediction: Prediction,
  reference: Reference,
  live: readonly { change: Change; row: Row }[],
): Promise<LateFault | undefined> {
  const { key, child } = reference;
  const nulls = (row: Row): number => pick(row, child.columns).filter((cell) => cell === null).length;
  const complete = live.map(({ row }) => row).filter((row) => nulls(row) === 0);
  const orphans = await reference.withoutParent(prediction, child, complete);
  const violator = live.find(
    ({ row }) => orphans.has(row) || (key.matchFull && nulls(row) % child.columns.length > 0),
  );
  return violator && { ...violator, violation: missingParent(reference, violator.row) };
}

async function orphanFault(
  prediction: Prediction,
  reference: Reference,
  changes: readonly Change[],
): Promise<LateFault | undefined> {
  const keyGone = await reference.withoutParent(prediction, reference.parent, rowsBefore(changes));
  const candidates = changes.filter(({ before }) => keyGone.has(before!));
  const [match] = await reference.children(prediction, rowsBefore(candidates), 0);
  if (!match) return undefined;
  const change = candidates[match.probe]!;
  const children = await reference.children(prediction, [change.before!], prediction.budget.limits.rows);
  const violation = await stillReferenced(prediction, reference, change, children);
  return { change, row: change.before!, violation };
}
