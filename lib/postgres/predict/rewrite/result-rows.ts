import type { Cell } from '../../../plan/table.js';
import type { Catalog } from '../../catalog/catalog.js';
import type { Result } from '../../wire/pipeline.js';
import { quote } from '../../wire/sql.js';
import { collated } from './select-builder.js';

/**
 * SQL that gives an earlier result again: an item of `FROM`, whose column `"#number"` counts from 1, and the list that
 * makes the result's columns of it. `array` adds a parameter.
 */
export async function resultRows(
  catalog: Catalog,
  { fields, rows }: Pick<Result, 'fields' | 'rows'>,
  array: (cells: Cell[]) => string,
): Promise<{ from: string; list: string }> {
  const types = await catalog.types.of(fields);
  const arrays = fields.map((_field, at) => `${array(rows.map((row) => row[at] ?? null))}::text[]`);
  const outputs = fields.map(({ name, tableID, columnID }, at) => {
    const origin = catalog.relation(tableID)?.table?.columns.find(({ number }) => number === columnID);
    return `${collated(origin ?? types[at]!, `"#result"."#${at}"::${types[at]!.type}`)} AS ${quote(name)}`;
  });
  const names = fields.map((_field, at) => `"#${at}"`).join(', ');
  return {
    from: `unnest(${arrays.join(', ')}) WITH ORDINALITY AS "#result"(${names}, "#number")`,
    list: outputs.join(', '),
  };
}
