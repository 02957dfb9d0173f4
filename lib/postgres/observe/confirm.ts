import type { RowChange } from '../../plan/capture.js';
import { groupBy } from '../../plan/multimap.js';
import { identify, type Row } from '../../plan/table.js';
import { inUtc, rowId, rowText, type Table } from '../catalog/table.js';
import type { Connection } from '../connection.js';
import type { Batch } from '../journal.js';
import type { Change, PredictedBatch } from '../predict/prediction.js';
import { arrayOf, parseRows, quote } from '../sql.js';
import { unaccounted } from './audit.js';

/**
 * Turns the rows that a statement was foreseen to reach into the rows that it did. Their old versions must be
 * gone. New versions come from `RETURNING` for the statement's own rows, and are read back for the cascades.
 */
export async function confirm(
  connection: Connection,
  foreseen: readonly PredictedBatch[],
  returned: readonly Row[],
): Promise<Batch[]> {
  const [direct, ...cascades] = foreseen as [PredictedBatch, ...PredictedBatch[]];
  if (direct.rows.length !== returned.length) throw unaccounted(direct.table.name);
  const latest = new Map(
    foreseen.flatMap(({ table, rows }) => rows.map((row) => [`${table.oid}:${row.id}`, row])),
  );
  const isLatest = (table: Table, row: Change): boolean => latest.get(`${table.oid}:${row.id}`) === row;

  const [confirmed] = await Promise.all([
    Promise.all(cascades.map((batch) => readBack(connection, batch, (row) => isLatest(batch.table, row)))),
    ...foreseen.map((batch) => assertGone(connection, batch)),
  ]);
  return [{ ...direct, rows: pairUp(direct, returned) }, ...confirmed];
}

/** Pairs by the foreseen key, and then in order, for keys that only the server could know. */
function pairUp({ table, rows }: PredictedBatch, returned: readonly Row[]): RowChange[] {
  if (rows.every(({ after }) => !after)) return rows.map(({ before }) => ({ before, after: null }));
  const byKey = groupBy(returned, (row) => identify(table, row));
  const matched = rows.map(({ after }) => byKey.get(identify(table, after!))?.pop());
  const taken = new Set(matched);
  const rest = returned.filter((row) => !taken.has(row)).toReversed();
  return rows.map(({ before }, at) => ({ before, after: matched[at] ?? rest.pop()! }));
}

async function assertGone(connection: Connection, { table, rows }: PredictedBatch): Promise<void> {
  const ids = rows.map(({ id }) => id).filter((id) => id.endsWith(')'));
  if (ids.length === 0) return;
  const places = arrayOf(ids.map((id) => id.slice(id.indexOf('('))));
  const survivors = await connection.query(
    `SELECT ${rowId(table)} FROM ${table.sql} WHERE ctid = ANY ($1::tid[])`,
    [places],
  );
  const foreseen = new Set(survivors.rows.length > 0 ? ids : []);
  if (survivors.rows.some(([id]) => foreseen.has(id!))) throw unaccounted(table.name);
}

async function readBack(
  connection: Connection,
  batch: PredictedBatch,
  isLatest: (row: Change) => boolean,
): Promise<Batch> {
  const { table, rows } = batch;
  const wanted = table.key.length > 0 ? rows.filter((row) => row.after && isLatest(row)) : [];
  const stored =
    wanted.length > 0
      ? await readByKey(
          connection,
          table,
          wanted.map(({ after }) => after!),
        )
      : [];
  const byKey = new Map(stored.map((row) => [identify(table, row), row]));
  const real = new Map(wanted.map((row) => [row, byKey.get(identify(table, row.after!))]));
  if ([...real.values()].includes(undefined)) throw unaccounted(table.name);
  return { ...batch, rows: rows.map((row) => ({ before: row.before, after: real.get(row) ?? row.after })) };
}

/** The stored rows that have the keys of these. */
export async function readByKey(
  connection: Connection,
  table: Table,
  rows: readonly Row[],
  locking = '',
): Promise<Row[]> {
  const key = table.key.map((at) => table.columns[at]!);
  const { rows: found } = await connection.query(
    `SELECT ${rowText(table)} FROM ${table.sql}
     WHERE (${key.map(({ name }) => quote(name)).join(', ')}) IN (
       SELECT ${key.map(({ type }, at) => `k${at}::${type}`).join(', ')}
       FROM unnest(${key.map((_column, at) => `$${at + 1}::text[]`).join(', ')}) AS k(${key.map((_column, at) => `k${at}`).join(', ')}))
     ${locking}`,
    table.key.map((at) => arrayOf(rows.map((row) => row[at] ?? null))),
  );
  return found.map(([text]) => inUtc(table, parseRows(text!)[0]!));
}
