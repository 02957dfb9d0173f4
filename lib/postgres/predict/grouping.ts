import type { Node } from 'libpg-query';
import type { Table } from '../catalog/table.js';
import { quote } from '../sql.js';
import type { RelationReference } from '../syntax/references.js';
import type { Edits, Tokens } from '../syntax/tokens.js';
import { constantOf, namesOf, unwrap, unwrapAll } from '../syntax/tree.js';

/**
 * Grouping by a table's primary key covers its other columns, but a subquery has no key. So where the key is
 * grouped by, the other columns are added after it, which changes no group.
 */
export function completeGrouping(
  tokens: Tokens,
  { query, alias }: RelationReference,
  table: Table,
  edits: Edits,
): void {
  const items = query.groupClause ?? [];
  if (items.length === 0 || table.key.length === 0) return;
  const outputs = unwrapAll(query.targetList, 'ResTarget');

  const columnOf = (item: Node): string | undefined => {
    const written = namesOf(unwrap(item, 'ColumnRef')?.fields);
    const isOutputName = written.length === 1 && !table.columns.some(({ name }) => name === written[0]);
    const output = isOutputName
      ? outputs.find(({ name }) => name === written[0])
      : outputs[Number(constantOf(item, [])) - 1];
    const names = output ? namesOf(unwrap(output.val, 'ColumnRef')?.fields) : written;
    return names.length === 1 || names.at(-2) === alias ? names.at(-1) : undefined;
  };
  const grouped = items.map(columnOf);
  if (!table.key.every((at) => grouped.includes(table.columns[at]!.name))) return;

  const keyItem = items[grouped.indexOf(table.columns[table.key[0]!]!.name)];
  const start = tokens.at((unwrap(keyItem, 'ColumnRef') ?? unwrap(keyItem, 'A_Const'))!.location);
  let last = tokens.afterName(start) - 1;
  for (let first = start; tokens.is(first - 1, '(') && tokens.after(first - 1) === last + 2; first--) last++;

  const others = table.columns.filter(({ groupable, name }) => groupable && !grouped.includes(name));
  const text = edits.get(last)?.text() ?? tokens.render([last, last + 1]);
  edits.set(last, {
    end: last + 1,
    text: () => [text, ...others.map(({ name }) => quote(alias, name))].join(', '),
  });
}
