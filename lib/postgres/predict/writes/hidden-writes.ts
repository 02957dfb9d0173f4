import type { Catalog } from '../../catalog/catalog.js';
import { affectedBy, positionsNamed, positionsOf, type Table } from '../../catalog/table.js';
import { callsAny } from '../../catalog/volatility.js';
import type { CheckedStatement } from '../../session/run.js';
import { setTargets } from '../../syntax/clauses.js';
import type { Statement } from '../../syntax/statement.js';
import { changesRows } from '../cascades/referential-actions.js';

export function updatedColumns(table: Table, statement: Statement): number[] {
  const names = setTargets(statement).map(({ name }) => name!);
  return positionsNamed(table, names);
}

/** Whether `RETURNING` can show all of a write: it sets off no cascade, and old rows can be found by their key. */
export function isShownByReturning(table: Table, statement: Statement): boolean {
  if (statement.type === 'DeleteStmt') return !table.incoming.some(({ onDelete }) => changesRows(onDelete));
  const updated = updatedColumns(table, statement);
  if (updated.length === 0) return true;
  const followed = table.incoming.filter(({ onUpdate }) => changesRows(onUpdate));
  const keys = [...table.key, ...followed.flatMap(({ parentColumns }) => positionsOf(table, parentColumns))];
  return table.key.length > 0 && !affectedBy(table, updated).some((at) => keys.includes(at));
}

/** Whether a write can change rows that its `RETURNING` does not give, so that an execution must count them. */
export function mayWriteMore(catalog: Catalog, table: Table, call: CheckedStatement): boolean {
  if (table.triggers.length > 0 || !isShownByReturning(table, call.statement)) return true;
  return callsAny(catalog, call.parts, 'user volatile');
}
