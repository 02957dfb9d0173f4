import { unsupported } from '../../../plan/issue.js';
import type { Table } from '../../catalog/table.js';
import type { RelationReference } from '../../syntax/references.js';
import type { Statement } from '../../syntax/statement.js';
import type { Edits } from '../../syntax/tokens.js';
import { collect, columnNames, namesOf, unwrap, unwrapAll } from '../../syntax/tree.js';
import { quote } from '../../wire/sql.js';

// A changed table is read through a subquery, which lacks two things that a table has: a `ctid` and a row type.

/** New rows are put on pages from here on, beyond those of any real table. */
const FIRST_NEW_PAGE = 4_000_000_000;

/** An output named `ctid` with a comma before it, if the relation's query mentions one. `id` is SQL for the row's id. */
export function ctidOutput({ query, range }: RelationReference, id: string): string {
  if (!columnNames(query).has('ctid')) return '';
  const outputs = query.relation === range ? [] : unwrapAll(query.targetList, 'ResTarget');
  if (outputs.some(({ val }) => namesOf(unwrap(val, 'ColumnRef')?.fields).at(-1) === '*'))
    throw unsupported(
      `Selecting * beside ctid from ${range.relname}, after a write to it,`,
      'Name the columns.',
    );
  const added = `format('(%s,1)', ${FIRST_NEW_PAGE} + substring(${id} FROM '\\d+')::int8)`;
  return `, coalesce(substring(${id} FROM '\\(.*'), ${added})::tid AS ctid`;
}

/** A table's whole row keeps the table's own column names, even where an alias such as `p(x, y)` gives it others. */
export function keepRowType(
  { tokens }: Statement,
  { query, range, alias }: RelationReference,
  table: Table,
  edits: Edits,
): void {
  const renamed = namesOf(range.alias?.colnames);
  if (renamed.length === 0) return;
  const isColumn = [...renamed, ...table.columns.slice(renamed.length).map(({ name }) => name)].includes(
    alias,
  );
  const passed = collect(query, 'FuncCall').flatMap(({ args }) => unwrapAll(args, 'ColumnRef'));
  for (const reference of collect(query, 'ColumnRef')) {
    const [name, field, ...rest] = namesOf(reference.fields);
    const isWhole = field === undefined ? !isColumn : field === '*' && passed.includes(reference);
    if (name !== alias || rest.length > 0 || !isWhole) continue;
    const at = tokens.at(reference.location);
    edits.set(at, { end: tokens.afterName(at), text: () => `(${quote(alias)}::text::${table.sql})` });
  }
}
