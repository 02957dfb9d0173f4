import { unsupported } from '../../../plan/issue.js';
import { limitExceeded } from '../../../plan/limits.js';
import { differsIn, positionsWhere, type Row } from '../../../plan/table.js';
import { inUtc, positionsOf, type KeyAction } from '../../catalog/table.js';
import { quote } from '../../wire/sql.js';
import type { Change, PredictedBatch, Prediction } from '../prediction.js';
import { recoverable } from '../rewrite/recoverable.js';
import { ORDINAL, SelectBuilder } from '../rewrite/select-builder.js';
import { assign, checkDefaults, defaultOf, defaultVaries, givenColumns, newRows } from '../writes/new-row.js';
import { Reference } from './reference.js';

/** One foreign key's answer to parent rows that were all deleted, or all given a new key. */
export interface ReferentialAction {
  readonly reference: Reference;
  readonly action: KeyAction;
  readonly deleted: boolean;
  readonly parents: readonly Change[];
}

export interface Child {
  readonly parent: Change;
  readonly id: string;
  readonly row: Row;
}

export function changesRows(action: KeyAction): boolean {
  return action !== 'no action' && action !== 'restrict';
}

/** The foreign keys that these changes set off, in the order that PostgreSQL acts on them. */
export async function actionsSetOffBy(
  { catalog }: Prediction,
  batches: readonly PredictedBatch[],
): Promise<ReferentialAction[]> {
  const due = batches.flatMap(({ table, rows }) =>
    table.incoming.flatMap((key) => {
      const columns = positionsOf(table, key.parentColumns);
      const parents = rows.filter(
        ({ before, after }) =>
          before &&
          (!after || differsIn(columns, before, after)) &&
          columns.every((at) => before[at] !== null),
      );
      return parents.length > 0 ? [{ key, parents, deleted: !parents[0]!.after }] : [];
    }),
  );
  // Before version 15, a row that moves to another partition sets off the actions for a delete.
  const moving = due.find(({ key, deleted }) => !deleted && catalog.table(key.parent).partitions);
  if (moving && catalog.cache.serverVersion < 150_000)
    throw unsupported(`On PostgreSQL 14, a change to the partitioned key of ${moving.key.name}`);
  await catalog.resolve(due.flatMap(({ key }) => [key.parent, key.child]));
  return due.map(({ key, ...reaction }) => ({
    ...reaction,
    reference: new Reference(catalog, key),
    action: reaction.deleted ? key.onDelete : key.onUpdate,
  }));
}

/** The rows that reference a reaction's parents. */
export async function childrenOf(
  prediction: Prediction,
  { reference, parents, action }: ReferentialAction,
): Promise<Child[]> {
  const { limits } = prediction.budget;
  const matches = await reference.children(
    prediction,
    parents.map(({ before }) => before!),
    limits.rows,
  );
  if (matches.length > limits.rows && changesRows(action)) throw limitExceeded(limits, 'rows');
  return matches.map(({ probe, id, row }) => ({ parent: parents[probe]!, id, row: row! }));
}

/** A child as it is now, unless another foreign key has since deleted it or pointed it elsewhere. */
export function stillAttached(
  { overlay }: Prediction,
  { child }: Reference,
  { id, row }: Child,
): Row | undefined {
  const pending = overlay.get(child.table, id);
  if (!pending) return row;
  const { current } = pending;
  return current && !differsIn(child.columns, current, row) ? current : undefined;
}

/** What `CASCADE`, `SET NULL` or `SET DEFAULT` does to these children. */
export async function applyAction(
  prediction: Prediction,
  reaction: ReferentialAction,
  found: readonly Child[],
): Promise<PredictedBatch> {
  const { reference, action, deleted } = reaction;
  const { key, parent, child } = reference;
  const { table } = child;
  const cause = { type: 'cascade', from: parent.table.name } as const;
  const children = found
    .map((origin) => ({
      id: origin.id,
      before: stillAttached(prediction, reference, origin)!,
      after: null,
      origin,
    }))
    .filter(({ before }) => before !== undefined);
  if (action === 'cascade' && deleted) return { table, cause, rows: children };

  const updated = positionsOf(table, deleted ? key.deleteSets : key.childColumns);
  if (children.length === 0) return { table, cause, updated, rows: [] };
  const defaults = action === 'set default' ? updated.map((at) => table.columns[at]!) : [];
  await checkDefaults(prediction, defaults);
  const query = new SelectBuilder(prediction);
  const values = givenColumns(table).map((column) => {
    const at = table.columns.indexOf(column);
    if (!updated.includes(at)) return quote('child', column.name);
    if (action !== 'cascade')
      return assign(column, action === 'set null' ? 'NULL' : defaultOf(query, column));
    return assign(
      column,
      quote('parent', parent.table.columns[parent.columns[child.columns.indexOf(at)]!]!.name),
    );
  });
  const parents = children.map(({ origin }) => (origin.parent.after ?? origin.parent.before)!);
  const given = `SELECT ${values.join(', ')}
    FROM ${query.rows(
      table,
      children.map(({ before }) => before),
    )} AS child
    JOIN ${query.rows(parent.table, parents, parent.columns)} AS parent USING (${ORDINAL}) ORDER BY ${ORDINAL}`;
  const { rows } = await recoverable(prediction.connection, () =>
    query.run(newRows(table, given, 'changed')),
  );

  const unknown = positionsWhere(
    table,
    (column) => defaults.includes(column) && defaultVaries(prediction, column),
  );
  return {
    table,
    cause,
    updated,
    rows: children.map(({ id, before }, at) => ({
      id,
      before,
      rewritten: prediction.overlay.get(table, id) !== undefined,
      after: inUtc(table, rows[at]!),
      unknown,
    })),
  };
}
