import type { RowChange } from '../../plan/capture.js';
import { groupBy } from '../../plan/multimap.js';
import { identify, type Row } from '../../plan/table.js';
import { inUtc, rowId, rowText, type Table } from '../catalog/table.js';
import type { Change, PredictedBatch } from '../predict/prediction.js';
import type { Batch } from '../session/journal.js';
import type { Connection } from '../wire/connection.js';
import { arrayOf, parseRows, quote } from '../wire/sql.js';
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
  const stored = rows.map(({ id }) => id).filter((id) => id.endsWith(')'));
  if ((await stillInPlace(connection, table, stored)).size > 0) throw unaccounted(table.name);
}

/** Those of these row ids whose version of the row is still the current one. */
async function stillInPlace(
  connection: Connection,
  table: Table,
  ids: readonly string[],
): Promise<Set<string>> {
  if (ids.length === 0) return new Set();
  const places = arrayOf(ids.map((id) => id.slice(id.indexOf('('))));
  const { rows } = await connection.query(
    `SELECT ${rowId(table)} FROM ${table.sql} WHERE ctid = ANY ($1::tid[])`,
    [places],
  );
  const found = new Set(rows.map(([id]) => id));
  return new Set(found.size > 0 ? ids.filter((id) => found.has(id)) : []);
}

/** The present version of each returned row that an AFTER trigger has written again, by its place in the list. */
export async function findRewritten(
  connection: Connection,
  table: Table,
  ids: readonly string[],
  rows: readonly Row[],
): Promise<Map<number, Row>> {
  const inPlace = await stillInPlace(connection, table, ids);
  const moved = [...ids.keys()].filter((at) => !inPlace.has(ids[at]!));
  if (moved.length === 0 || table.key.length === 0) return new Map();
  const stored = await readByKey(
    connection,
    table,
    moved.map((at) => rows[at]!),
  );
  const byKey = new Map(stored.map((row) => [identify(table, row), row]));
  return new Map(
    moved.flatMap((at) => {
      const row = byKey.get(identify(table, rows[at]!));
      return row ? [[at, row]] : [];
    }),
  );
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
