import { mapInSteps, paced } from '../../plan/pacing.js';
import type { Cell, Row } from '../../plan/table.js';
import { inUtc, rowId, rowText, type Table } from '../catalog/table.js';
import type { Connection } from '../wire/connection.js';
import { arrayOf, parseRows, quote, selectRows } from '../wire/sql.js';

/** A row as it is stored now, with its physical location. */
export type StoredRow = Readonly<{ id: string; row: Row }>;

/** The innermost open savepoint's transaction id. */
const OWN_ID = `
  SELECT transactionid FROM pg_locks
  WHERE locktype = 'transactionid' AND pid = pg_backend_pid() AND granted ORDER BY age(transactionid) LIMIT 1`;

/**
 * Whether a row was written under the savepoint whose id is `$1`, or under one inside it, as a block with `EXCEPTION`
 * opens. A row that can be seen while its transaction is in progress is this transaction's own.
 */
const IS_OWN = `CASE WHEN age($1::xid) - age(xmin) BETWEEN 0 AND 100000 THEN pg_xact_status(
  (pg_current_xact_id()::text::int8 + age(pg_current_xact_id()::xid) - age(xmin))::text::xid8) = 'in progress' END`;

/** The ids whose row version is still current. An update or a delete leaves none at the old `ctid`. */
export async function stillInPlace(
  connection: Connection,
  table: Table,
  ids: readonly string[],
): Promise<Set<string>> {
  if (ids.length === 0) return new Set();
  const places = arrayOf(ids.map((id) => id.slice(id.indexOf('('))));
  const select = `SELECT ${rowId(table)} FROM ${table.sql} WHERE ctid = ANY ($1::tid[])`;
  const found = new Set((await connection.query(select, [places])).rows.map(([id]) => id));
  return new Set(found.size > 0 ? ids.filter((id) => found.has(id)) : []);
}

/** The stored rows that have the keys of these. */
export async function readByKey(
  connection: Connection,
  table: Table,
  rows: readonly Row[],
  locking = '',
): Promise<StoredRow[]> {
  if (rows.length === 0 || table.key.length === 0) return [];
  const key = table.key.map((at) => quote(table.columns[at]!.name)).join(', ');
  const [keys, values] = selectRows(table, table.key, rows);
  return select(connection, table, `(${key}) IN (${keys}) ${locking}`, values);
}

/**
 * Finds rows that the statement under the open savepoint has written, where no key says which they are, in the order
 * in which they were added. New rows are nearly always at the end of their table or of its serial key.
 */
export async function findOwnRows(
  connection: Connection,
  table: Table,
  count: number,
  others: readonly string[],
): Promise<StoredRow[]> {
  const [id = null] = (await connection.query(OWN_ID)).rows[0] ?? [];
  const find = (rest: string): Promise<StoredRow[]> =>
    select(connection, table, `${IS_OWN} AND ${rowId(table)} <> ALL ($2) ${rest} LIMIT ${count}`, [
      id,
      arrayOf(others),
    ]);
  const first = table.columns[table.key[0] ?? -1];
  if (first?.serial) return (await find(`ORDER BY ${quote(first.name)} DESC`)).toReversed();
  const pages = `pg_relation_size(${table.oid}::regclass) / current_setting('block_size')::int`;
  const atEnd = table.partitions
    ? []
    : await find(`AND ctid >= (SELECT format('(%s,0)', greatest(${pages} - ${count + 16}, 0))::tid)`);
  return atEnd.length === count ? atEnd : find('');
}

async function select(
  connection: Connection,
  table: Table,
  condition: string,
  values: readonly Cell[],
): Promise<StoredRow[]> {
  const { rows } = await connection.query(
    `SELECT ${rowId(table)}, ${rowText(table)} FROM ${table.sql} WHERE ${condition}`,
    values,
  );
  return paced(mapInSteps(rows, ([id, text]) => ({ id: id!, row: inUtc(table, parseRows(text!)[0]!) })));
}
