import { pick, type Row } from '../../../plan/table.js';
import { positionsOf, type ForeignKey, type Index, type Table } from '../../catalog/table.js';
import { Reference } from '../cascades/reference.js';
import type { Change, PredictedBatch, Prediction } from '../prediction.js';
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
export function lateChecksOf(batch: PredictedBatch): LateCheck[] {
  const { table } = batch;
  const checks: LateCheck[] = [
    ...table.outgoing.map((constraint): LateCheck => {
      // An unchanged key can fail only in the middle of a cascade, which takes the rows one by one.
      const rows = rowsToCheck(
        batch,
        positionsOf(table, constraint.childColumns),
        ({ rewritten }) => rewritten && batch.whole,
      );
      return { kind: 'has parent', table, constraint, rows };
    }),
    ...table.indexes
      .filter(({ deferrable }) => deferrable)
      .map((constraint): LateCheck => ({
        kind: 'unique',
        table,
        constraint,
        writtenWith: batch.whole ?? batch,
        rows: rowsToCheck(batch, constraint.columns),
      })),
  ];
  return checks.filter(({ rows }) => rows.length > 0);
}

/** Raises the fault of the row that was written first. */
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
  // What counts is each row as it stands now, if it still does.
  const live = check.rows.flatMap((change) => {
    const row = prediction.overlay.get(check.table, change.id)?.current;
    return row ? [{ change, row }] : [];
  });
  if (check.kind === 'has parent')
    return parentFault(prediction, new Reference(prediction.catalog, check.constraint), live);

  const collisions = await findCollisions(
    prediction,
    check.table,
    check.constraint,
    live.map(({ row }) => row),
  );
  if (collisions.every(({ probe, id }) => id === live[probe]!.change.id)) return undefined;
  // Of two new rows that collide, only the later one found the other there.
  const turns = new Map(
    rowsToCheck(check.writtenWith, check.constraint.columns).map(({ id }, at) => [id, at]),
  );
  const culprit =
    live[
      collisions.find(({ probe, id }) => (turns.get(id) ?? -1) < turns.get(live[probe]!.change.id)!)?.probe ??
        -1
    ];
  return culprit && { ...culprit, violation: duplicate(check.constraint, culprit.row) };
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
  const culprit = live.find(
    ({ row }) => orphans.has(row) || (key.matchFull && nulls(row) % child.columns.length > 0),
  );
  return culprit && { ...culprit, violation: missingParent(reference, culprit.row) };
}

async function orphanFault(
  prediction: Prediction,
  reference: Reference,
  changes: readonly Change[],
): Promise<LateFault | undefined> {
  const vacated = await reference.withoutParent(
    prediction,
    reference.parent,
    changes.map(({ before }) => before!),
  );
  const suspects = changes.filter(({ before }) => vacated.has(before!));
  const [match] = await reference.children(
    prediction,
    suspects.map(({ before }) => before!),
    0,
  );
  const change = match && suspects[match.probe]!;
  return (
    change && { change, row: change.before!, violation: await stillReferenced(prediction, reference, change) }
  );
}
