import type { Catalog } from '../../catalog/catalog.js';
import { programOf } from '../../catalog/definition.js';
import { affectedBy, positionsNamed, positionsOf, type Table } from '../../catalog/table.js';
import { callsAny, callsWriter } from '../../catalog/volatility.js';
import type { CheckedStatement, Run } from '../../session/run.js';
import { actionsOf, setTargets, targetOf } from '../../syntax/clauses.js';
import type { Program } from '../../syntax/plpgsql/program.js';
import { parseExpression, type Statement } from '../../syntax/statement.js';
import { changesRows } from '../cascades/referential-actions.js';
import { functionOf } from '../triggers/definitions.js';

/** Whether a write is more than an `INSERT`, `UPDATE` or `DELETE` of a table, so that `RETURNING` cannot show its rows. */
export function isIndirect(catalog: Catalog, statement: Statement): boolean {
  if (statement.type === 'MergeStmt' || statement.references.hidesWrite) return true;
  return catalog.relation(targetOf(statement).name)?.view !== undefined;
}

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

/**
 * Whether a write may run a trigger or a function that does more than `RETURNING` shows: one that writes, notifies,
 * changes a key or a setting, or reads the statement's text.
 */
export async function hasHiddenCode(run: Run, table: Table, call: CheckedStatement): Promise<boolean> {
  const { catalog } = run;
  const defaults = table.columns.flatMap(({ serial, default: text }) =>
    text && !serial ? parseExpression(text) : [],
  );
  for (const expression of defaults) await catalog.resolveStatement(expression);
  if (callsWriter(catalog, [...call.parts, ...defaults])) return true;

  const actions = actionsOf(call.statement);
  const triggers = table.triggers.filter(
    ({ events }) => table.partitions || events.some((event) => actions.includes(event)),
  );
  const routines = await catalog.routinesOf(triggers);
  const keys = [
    ...table.key,
    ...table.incoming.flatMap(({ parentColumns }) => positionsOf(table, parentColumns)),
  ];
  const keyNames = keys
    .flatMap((at) => [at, ...table.columns[at]!.inputs])
    .map((at) => table.columns[at]!.name);
  const mayChangeKey = ({ targets, returns }: Program): boolean =>
    targets.some(
      ([name, field]) => /^(new|old)$/.test(name!) && (field === undefined || keyNames.includes(field)),
    ) || returns.some((value) => !/^(new|old|null)$/i.test(value));

  for (const [at, trigger] of triggers.entries()) {
    const program = programOf(await functionOf(catalog, trigger, { table, action: 'insert' }));
    if (
      !program?.isComplete ||
      routines[at]!.mayWrite ||
      routines[at]!.sets.length > 0 ||
      routines[at]!.words.has('current_query')
    )
      return true;
    if (trigger.before && actions.includes('update') && mayChangeKey(program)) return true;
  }
  return false;
}
