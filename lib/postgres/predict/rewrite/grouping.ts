import type { ColumnRef, Node } from 'libpg-query';
import type { Column, Table } from '../../catalog/table.js';
import type { RelationReference } from '../../syntax/references.js';
import type { Edits, Tokens } from '../../syntax/tokens.js';
import { collect, constantOf, namesOf, unwrap, unwrapAll } from '../../syntax/tree.js';
import { quote } from '../../wire/sql.js';

const SUBQUERIES = new Set(['SubLink']);

/**
 * `GROUP BY` a table's primary key lets a query select its other columns, but the subquery that replaces the table has
 * no key. So the other columns are added to the `GROUP BY`, which changes no group.
 */
export function completeGrouping(
  tokens: Tokens,
  relation: RelationReference,
  table: Table,
  edits: Edits,
): void {
  const { query, alias } = relation;
  const items = query.groupClause ?? [];
  const grouped = items.map((item) => groupedColumn(item, relation, table));
  if (table.key.length === 0 || !table.key.every((at) => grouped.includes(table.columns[at]!.name))) return;

  const keyItem = items[grouped.indexOf(table.columns[table.key[0]!]!.name)];
  const start = tokens.at((unwrap(keyItem, 'ColumnRef') ?? unwrap(keyItem, 'A_Const'))!.location);
  let last = tokens.afterName(start) - 1;
  for (let first = start; tokens.is(first - 1, '(') && tokens.after(first - 1) === last + 2; first--) last++;

  // A type with no equality, such as json, is grouped as text and converted back wherever it is used.
  const asKey = ({ name, groupable }: Column): string => quote(alias, name) + (groupable ? '' : '::text');
  const asValue = (column: Column): string =>
    column.groupable ? asKey(column) : `(${asKey(column)}::${column.type})`;
  const others = table.columns.filter(({ name }) => !grouped.includes(name)).map(asKey);
  const text = edits.get(last)?.text() ?? tokens.render([last, last + 1]);
  edits.set(last, { end: last + 1, text: () => [text, ...others].join(', ') });

  const clauses = [query.targetList, query.havingClause, query.sortClause];
  for (const reference of collect(clauses, 'ColumnRef', SUBQUERIES)) {
    const columns = columnsMeant(reference, relation, table);
    if (columns.every(({ groupable }) => groupable)) continue;
    const at = tokens.at(reference.location);
    edits.set(at, { end: tokens.afterName(at), text: () => columns.map(asValue).join(', ') });
  }
}

/** The column that an item of `GROUP BY` means: directly, by an output's name or by an output's number. */
function groupedColumn(item: Node, { query, alias }: RelationReference, table: Table): string | undefined {
  const outputs = unwrapAll(query.targetList, 'ResTarget');
  const written = namesOf(unwrap(item, 'ColumnRef')?.fields);
  const isOutputName = written.length === 1 && !table.columns.some(({ name }) => name === written[0]);
  const output = isOutputName
    ? outputs.find(({ name }) => name === written[0])
    : outputs[Number(constantOf(item, [])) - 1];
  const names = output ? namesOf(unwrap(output.val, 'ColumnRef')?.fields) : written;
  return names.length === 1 || names.at(-2) === alias ? names.at(-1) : undefined;
}

function columnsMeant(reference: ColumnRef, relation: RelationReference, table: Table): readonly Column[] {
  const { targetList, fromClause } = relation.query;
  const [name, qualifier] = namesOf(reference.fields).toReversed();
  if (qualifier !== undefined && qualifier !== relation.alias) return [];
  if (name !== '*') return table.columns.filter((column) => column.name === name);
  const outputs = unwrapAll(targetList, 'ResTarget').map(({ val }) => unwrap(val, 'ColumnRef'));
  const coversOnlyThisTable = qualifier || (fromClause?.length === 1 && 'RangeVar' in fromClause[0]!);
  return outputs.includes(reference) && coversOnlyThisTable ? table.columns : [];
}
