import { unsupported, type Blocker } from '../../../plan/issue.js';
import { differsIn } from '../../../plan/table.js';
import { partitionRootOf } from '../../catalog/partitions.js';
import { actionsOf, writtenNames } from '../../syntax/clauses.js';
import { isPredicted } from '../../wire/errors.js';
import { findMutualCollisions } from '../constraints/collisions.js';
import { rowsToCheck } from '../constraints/row-constraints.js';
import { checkpoint, rowsAfter, rowsBefore, type Prediction } from '../prediction.js';
import { recoverable } from '../rewrite/recoverable.js';
import type { StoredWrite } from './store-rows.js';

// PostgreSQL takes the rows of a MERGE's branches, or of a write and one that it feeds, in an order that depends on its
// query plan. A prediction takes them part by part, and so refuses a statement for which the order makes a difference.

/** What one part of a statement has stored, with the tables that its `BEFORE` triggers used meanwhile. */
export interface StoredPart extends StoredWrite {
  readonly reads: ReadonlySet<string>;
  readonly writes: ReadonlySet<string>;
}

export async function notingTables(
  prediction: Prediction,
  store: () => Promise<StoredWrite>,
): Promise<StoredPart> {
  const { catalog, journal, nested } = prediction;
  const [statements, writes] = [nested.length, journal.writes.length];
  const stored = await store();
  const names = nested
    .slice(statements)
    .flatMap(({ call: { statement, parts } }) => [
      ...parts.flatMap(({ references }) => references.relations.map(({ name }) => name)),
      ...(actionsOf(statement).join() === 'insert' ? [] : writtenNames(statement)),
    ]);
  const tables = [...new Set(names)].flatMap((name) => catalog.relation(name)?.table ?? []);
  return {
    ...stored,
    reads: new Set(tables.map((table) => partitionRootOf(catalog, table).name)),
    writes: new Set(journal.writes.slice(writes).map(({ table }) => table.name)),
  };
}

/** Refuses a part that, while its rows are stored, could tell how far an earlier one has come. */
export async function refuseInterference(
  prediction: Prediction,
  earlier: StoredPart,
  later: StoredPart,
): Promise<void> {
  const shared =
    [...later.reads].find((name) => earlier.writes.has(name)) ??
    [...earlier.reads].find((name) => later.writes.has(name));
  if (shared) throw dependsOnOrder(`the triggers of one part use ${shared}, which another writes`);

  const { table } = later.batch;
  if (earlier.batch.table.oid !== table.oid) return;
  for (const index of table.indexes.filter(({ deferrable }) => !deferrable)) {
    const freed = earlier.batch.rows.filter(
      ({ before, after }) => before && (!after || differsIn(index.columns, before, after)),
    );
    const taken = freed.length > 0 ? rowsToCheck(later.batch, index.columns) : [];
    if (taken.length === 0) continue;
    const groups = await findMutualCollisions(prediction, table, index, [
      ...rowsBefore(freed),
      ...rowsAfter(taken),
    ]);
    if (groups.size > 0)
      throw dependsOnOrder(`one part takes a value that another gives up in ${index.name}`);
  }
}

/** Follows what the parts set off, and refuses if that ends differently when they are taken in reverse. */
export async function inEitherOrder(
  prediction: Prediction,
  parts: readonly StoredWrite[],
  follow: (parts: readonly StoredWrite[]) => Promise<void>,
): Promise<void> {
  const [undo, start] = [checkpoint(prediction), prediction.overlay.now];
  const earlier = prediction.journal.writes.length;
  const attempt = async (run: () => Promise<void>) => {
    const fault = await run().catch((error: unknown) => (isPredicted(error) ? error : Promise.reject(error)));
    return { fault, outcome: fault ? 'fault' : rowsSince(prediction, start, earlier) };
  };
  const { connection } = prediction;
  const backward = await attempt(() =>
    recoverable(connection, () => follow(parts.toReversed()), { discard: true }),
  );
  undo();
  const forward = await attempt(() => recoverable(connection, () => follow(parts)));
  if (forward.outcome !== backward.outcome)
    throw dependsOnOrder('the triggers or cascades of two parts affect each other');
  if (forward.fault) throw forward.fault;
}

/** The rows that have changed since a snapshot and a place in the journal, without the values that are new each time. */
function rowsSince({ overlay, journal, provisional }: Prediction, snapshot: number, earlier: number): string {
  const unknowns = new Map(
    journal.writes.slice(earlier).flatMap(({ rows }) => rows.map(({ after, unknown }) => [after, unknown])),
  );
  const lines = overlay.tables.flatMap((table) =>
    overlay
      .rows(table)
      .filter(({ order }) => order >= snapshot)
      .map(({ id, original, current }) => {
        const cells = current?.map((cell, at) =>
          unknowns.get(current)?.includes(at) || provisional.values.has(cell!) ? '' : cell,
        );
        return JSON.stringify([table.oid, original && id, cells]);
      }),
  );
  return lines.toSorted().join();
}

function dependsOnOrder(reason: string): Blocker {
  return unsupported(
    `A statement that depends on row order, since ${reason},`,
    'Send each write as a statement of its own.',
  );
}
