import pg from 'pg';
import type { Column, Table } from '../../catalog/table.js';
import type { SqlType } from '../../catalog/types.js';
import { yieldsVaryingValue } from '../../catalog/volatility.js';
import { checkStatement } from '../../session/check-statement.js';
import { partOfColumn } from '../../syntax/clauses.js';
import { parseExpression } from '../../syntax/statement.js';
import { quote } from '../../wire/sql.js';
import type { Prediction } from '../prediction.js';
import { Rewriter } from '../rewrite/rewriter.js';
import { collated, type SelectBuilder } from '../rewrite/select-builder.js';
import { rangeFor } from '../sequences/provisional.js';

/** SQL that converts a value as storing it in the column would. A plain cast would truncate a long value. */
export function castForColumn(column: SqlType, value: string): string {
  const { type, baseType, length, array } = column;
  if (!length)
    return collated(column, type === baseType ? `(${value})::${type}` : `(${value})::${baseType}::${type}`);
  const checked = array
    ? `(SELECT v FROM json_to_record(json_build_object('v', (${value})::${baseType}::text)) AS x(v ${type}))`
    : `pg_catalog.${quote(length.type)}((${value})::${baseType}, ${length.modifier}, false)::${type}`;
  return collated(column, checked);
}

/** SQL for a `jsonb` column's document after `column['a']['b'] = value`, which adds the objects that are missing. */
export function withKeySet(column: Column, document: string, keys: readonly string[], value: string): string {
  if (keys.length === 0) return value;
  if (column.baseType !== 'jsonb') throw partOfColumn();
  const [key, rest] = [pg.escapeLiteral(keys[0]!), keys.slice(1)];
  const inner = withKeySet(column, `(${document} -> ${key})`, rest, `coalesce((${value})::jsonb, 'null')`);
  return `pg_catalog.jsonb_set(coalesce(${document}, '{}'), ARRAY[${key}], ${inner})`;
}

/** Looks up and allows the functions in these columns' defaults. */
export async function checkDefaults(prediction: Prediction, columns: readonly Column[]): Promise<void> {
  for (const column of columns) {
    if (column.default && !column.serial) await checkStatement(prediction, parseExpression(column.default));
  }
}

export function defaultOf(query: SelectBuilder, column: Column): string {
  if (column.serial) return query.nextProvisionalId(column.sequence, rangeFor(column));
  if (!column.default) return 'NULL';
  const statement = parseExpression(column.default);
  return new Rewriter(query, statement).render([1, statement.tokens.all[1]]);
}

export function defaultVaries({ catalog }: Prediction, column: Column): boolean {
  return column.default !== null && yieldsVaryingValue(catalog, parseExpression(column.default).node);
}

/** The columns that are stored as given, which is all but the generated ones. */
export function givenColumns(table: Table): Column[] {
  return table.columns.filter(({ generated }) => !generated);
}

/**
 * A query for the columns of new rows, followed by the text of what `RETURNING` makes of each.
 * `given` yields the value of each of `givenColumns`, in order.
 */
export function selectNewRows(table: Table, given: string, alias: string, returning?: string): string {
  const names = givenColumns(table).map(({ name }) => quote(name));
  if (!returning && names.length === table.columns.length) return given;
  const columns = table.columns.map((column) =>
    column.generated
      ? `${castForColumn(column, column.generated)} AS ${quote(column.name)}`
      : quote(column.name),
  );
  // OFFSET 0 makes a volatile value be computed once, however often it is used.
  return `SELECT *${returning ? `, ${returnedText(returning)}` : ''}
    FROM (SELECT ${columns.join(', ')} FROM (${given} OFFSET 0) AS g(${names.join(', ')})) AS ${quote(alias)}`;
}

export function returnedText(returning: string): string {
  return `(SELECT "#returned"::text FROM (SELECT ${returning}) AS "#returned")`;
}
