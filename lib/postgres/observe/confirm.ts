import type { RowChange } from '../../plan/capture.js';
import { groupBy } from '../../plan/multimap.js';
import { rowIdentity, type Row } from '../../plan/table.js';
import { inUtc, rowId, rowText, type Table } from '../catalog/table.js';
import { rowsAfter, type Change, type PredictedBatch } from '../predict/prediction.js';
import type { Batch } from '../session/journal.js';
import type { Connection } from '../wire/connection.js';
import { arrayOf, parseRows, quote, selectRows } from '../wire/sql.js';
import { unaccounted } from './audit.js';

/** The last change that a statement makes to each row, by `<table OID>:<row id>`. */
type LatestChanges = ReadonlyMap<string, Change>;

/**
 * Checks the rows that a statement was predicted to change against the database, and returns the real changes. Old
 * versions must be gone. New ones come from `RETURNING` for the statement's own rows, and are read back for cascades.
 */
export async function confirm(
  connection: Connection,
  predicted: readonly PredictedBatch[],
  returned: readonly Row[],
): Promise<Batch[]> {
  const [direct, ...cascades] = predicted as [PredictedBatch, ...PredictedBatch[]];
  if (direct.rows.length !== returned.length) throw unaccounted(direct.table.name);
  const latest = new Map(
    predicted.flatMap(({ table, rows }) => rows.map((row) => [`${table.oid}:${row.id}`, row])),
  );

  const [confirmed] = await Promise.all([
    Promise.all(cascades.map((batch) => readBack(connection, batch, latest))),
    ...predicted.map((batch) => assertGone(connection, batch)),
  ]);
  return [{ ...direct, rows: pairUp(direct, returned) }, ...confirmed];
}

/** Pairs predicted rows with returned ones by key. Rows whose key only the server could know are paired in order. */
function pairUp({ table, rows }: PredictedBatch, returned: readonly Row[]): RowChange[] {
  if (rows.every(({ after }) => !after)) return rows.map(({ before }) => ({ before, after: null }));
  const byKey = groupBy(returned, (row) => rowIdentity(table, row));
  const matched = rows.map(({ after }) => byKey.get(rowIdentity(table, after!))?.pop());
  const taken = new Set(matched);
  const rest = returned.filter((row) => !taken.has(row)).toReversed();
  return rows.map(({ before }, at) => ({ before, after: matched[at] ?? rest.pop()! }));
}

async function assertGone(connection: Connection, { table, rows }: PredictedBatch): Promise<void> {
  const stored = rows.map(({ id }) => id).filter((id) => id.endsWith(')'));
  if ((await stillInPlace(connection, table, stored)).size > 0) throw unaccounted(table.name);
}

/** The ids whose row version is still current. An update or a delete leaves none at the old `ctid`. */
async function stillInPlace(connection: Connection, table: Table, ids: string[]): Promise<Set<string>> {
  if (ids.length === 0) return new Set();
  const places = arrayOf(ids.map((id) => id.slice(id.indexOf('('))));
  const select = `SELECT ${rowId(table)} FROM ${table.sql} WHERE ctid = ANY ($1::tid[])`;
  const found = new Set((await connection.query(select, [places])).rows.map(([id]) => id));
  return new Set(found.size > 0 ? ids.filter((id) => found.has(id)) : []);
}

/** The current versions of those returned rows that an AFTER trigger has updated since. `ids` are their row ids. */
export async function findTriggerUpdates(
  connection: Connection,
  table: Table,
  ids: string[],
  rows: readonly Row[],
): Promise<Row[]> {
  const inPlace = await stillInPlace(connection, table, ids);
  const moved = rows.filter((_row, at) => !inPlace.has(ids[at]!));
  if (table.key.length === 0) return [];
  return (await currentVersions(connection, table, moved)).filter((row) => row !== undefined);
}

/** Replaces a cascade's predicted new rows with the stored ones. Only the latest change to a row can be read back. */
async function readBack(
  connection: Connection,
  batch: PredictedBatch,
  latest: LatestChanges,
): Promise<Batch> {
  const { table, rows } = batch;
  const isLatest = (row: Change): boolean => latest.get(`${table.oid}:${row.id}`) === row;
  const wanted = table.key.length > 0 ? rows.filter((row) => row.after && isLatest(row)) : [];
  const stored = await currentVersions(connection, table, rowsAfter(wanted));
  if (stored.includes(undefined)) throw unaccounted(table.name);
  const real = new Map(wanted.map((row, at) => [row, stored[at]]));
  return { ...batch, rows: rows.map((row) => ({ before: row.before, after: real.get(row) ?? row.after })) };
}

/** For each of these rows, the stored row with the same key, if there is one. */
async function currentVersions(connection: Connection, table: Table, rows: readonly Row[]) {
  const stored = rows.length > 0 ? await readByKey(connection, table, rows) : [];
  const byKey = new Map(stored.map((row) => [rowIdentity(table, row), row]));
  return rows.map((row) => byKey.get(rowIdentity(table, row)));
}

/** The stored rows that have the keys of these. */
export async function readByKey(
  connection: Connection,
  table: Table,
  rows: readonly Row[],
  locking = '',
): Promise<Row[]> {
  const key = table.key.map((at) => quote(table.columns[at]!.name)).join(', ');
  const [keys, values] = selectRows(table, table.key, rows);
  const select = `SELECT ${rowText(table)} FROM ${table.sql} WHERE (${key}) IN (${keys}) ${locking}`;
  return (await connection.query(select, values)).rows.map(([text]) => inUtc(table, parseRows(text!)[0]!));
}
