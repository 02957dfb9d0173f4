import { unsupported } from '../../../plan/issue.js';
import { limitExceeded } from '../../../plan/limits.js';
import { differsIn, positionsWhere, type Row } from '../../../plan/table.js';
import { inUtc, positionsOf, type KeyAction } from '../../catalog/table.js';
import { quote } from '../../wire/sql.js';
import { rowsBefore, type Change, type PredictedBatch, type Prediction } from '../prediction.js';
import { recoverable } from '../rewrite/recoverable.js';
import { ORDINAL, SelectBuilder } from '../rewrite/select-builder.js';
import {
  castForColumn,
  checkDefaults,
  defaultOf,
  defaultVaries,
  givenColumns,
  selectNewRows,
} from '../writes/new-row.js';
import { Reference } from './reference.js';

/** A foreign key's `ON DELETE` action for deleted parent rows, or its `ON UPDATE` action for those with a new key. */
export interface ReferentialAction {
  readonly reference: Reference;
  readonly kind: KeyAction;
  readonly deleted: boolean;
  readonly parents: readonly Change[];
}

export interface Child {
  readonly parent: Change;
  readonly id: string;
  readonly row: Row;
}

export function changesRows(kind: KeyAction): boolean {
  return kind !== 'no action' && kind !== 'restrict';
}

/** The foreign keys that these changes set off, in the order that PostgreSQL acts on them. */
export async function actionsSetOffBy(
  { catalog }: Prediction,
  batches: readonly PredictedBatch[],
): Promise<ReferentialAction[]> {
  const due = batches.flatMap(({ table, rows }) =>
    table.incoming.flatMap((key) => {
      const columns = positionsOf(table, key.parentColumns);
      const losesKey = ({ before, after }: Change): unknown =>
        before && (!after || differsIn(columns, before, after)) && columns.every((at) => before[at] !== null);
      const parents = rows.filter(losesKey);
      return parents.length > 0 ? [{ key, parents, deleted: !parents[0]!.after }] : [];
    }),
  );
  // Before version 15, a row that moves to another partition sets off the actions for a delete.
  const moving = due.find(({ key, deleted }) => !deleted && catalog.table(key.parent).partitions);
  if (moving && catalog.cache.serverVersion < 150_000)
    throw unsupported(`On PostgreSQL 14, a change to the partitioned key of ${moving.key.name}`);
  await catalog.resolve(due.flatMap(({ key }) => [key.parent, key.child]));
  return due.map(({ key, ...action }) => ({
    ...action,
    reference: new Reference(catalog, key),
    kind: action.deleted ? key.onDelete : key.onUpdate,
  }));
}

/** The rows that reference an action's parent rows. */
export async function childrenOf(
  prediction: Prediction,
  { reference, parents, kind }: ReferentialAction,
): Promise<Child[]> {
  const { limits } = prediction.budget;
  const matches = await reference.children(prediction, rowsBefore(parents), limits.rows);
  if (matches.length > limits.rows && changesRows(kind)) throw limitExceeded(limits, 'rows');
  return matches.map(({ probe, id, row }) => ({ parent: parents[probe]!, id, row: row! }));
}

/** A child as it is now, unless another foreign key has since deleted it or pointed it elsewhere. */
export function stillAttached({ overlay }: Prediction, { child }: Reference, found: Child): Row | undefined {
  const { id, row } = found;
  const pending = overlay.get(child.table, id);
  if (!pending) return row;
  const { current } = pending;
  return current && !differsIn(child.columns, current, row) ? current : undefined;
}

/** What `CASCADE`, `SET NULL` or `SET DEFAULT` does to these children. */
export async function applyAction(
  prediction: Prediction,
  action: ReferentialAction,
  found: readonly Child[],
): Promise<PredictedBatch> {
  const { reference, kind, deleted } = action;
  const { key, parent, child } = reference;
  const { table } = child;
  const cause = { type: 'cascade', from: parent.table.name } as const;
  const children: (Change & { origin: Child })[] = [];
  for (const origin of found) {
    const before = stillAttached(prediction, reference, origin);
    if (before) children.push({ id: origin.id, before, after: null, origin });
  }
  if (kind === 'cascade' && deleted) return { table, cause, rows: children };

  const updated = positionsOf(table, deleted ? key.deleteSets : key.childColumns);
  if (children.length === 0) return { table, cause, updated, rows: [] };
  const defaults = kind === 'set default' ? updated.map((at) => table.columns[at]!) : [];
  await checkDefaults(prediction, defaults);
  const query = new SelectBuilder(prediction);
  const values = givenColumns(table).map((column) => {
    const at = table.columns.indexOf(column);
    if (!updated.includes(at)) return quote('child', column.name);
    if (kind !== 'cascade')
      return castForColumn(column, kind === 'set null' ? 'NULL' : defaultOf(query, column));
    const source = parent.table.columns[parent.columns[child.columns.indexOf(at)]!]!;
    return castForColumn(column, quote('parent', source.name));
  });
  const parents = children.map(({ origin }) => (origin.parent.after ?? origin.parent.before)!);
  const given = `SELECT ${values.join(', ')}
    FROM ${query.rows(table, rowsBefore(children))} AS child
    JOIN ${query.rows(parent.table, parents, parent.columns)} AS parent USING (${ORDINAL}) ORDER BY ${ORDINAL}`;
  const select = selectNewRows(table, given, 'changed');
  const result = await recoverable(prediction.connection, () => query.run(select));

  const varying = defaults.filter((column) => defaultVaries(prediction, column));
  const unknown = positionsWhere(table, (column) => varying.includes(column));
  const rows = children.map(({ id, before }, at) => {
    const wasPending = prediction.overlay.get(table, id) !== undefined;
    return { id, before, after: inUtc(table, result.rows[at]!), wasPending, unknown };
  });
  return { table, cause, updated, rows };
}
