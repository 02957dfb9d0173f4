import type { Row } from '../../../plan/table.js';
import { inUtc, rowId, type Table } from '../../catalog/table.js';
import { assumeRowSecurity } from '../../session/triggers.js';
import { quote } from '../../wire/sql.js';
import type { Filter } from '../overlay.js';
import type { Prediction } from '../prediction.js';
import { ID, ORDINAL, SelectBuilder } from '../rewrite/select-builder.js';

/** One side of a join: SQL over a table's bare column names. */
export interface Side {
  readonly table: Table;
  /** `column` is set where the key is simply that column. */
  readonly keys: readonly Readonly<{ expression: string; column: number | null }>[];
  readonly predicate?: string | null;
  /** The columns that the keys and the predicate use. */
  readonly columns: readonly number[];
}

export interface Join {
  readonly probe: Side;
  readonly target: Side;
  /** Compares one key of each side. */
  readonly compare: (probeKey: string, targetKey: string, at: number) => string;
  /** Whether a key is compared by plain equality. */
  readonly isEquality: (at: number) => boolean;
  readonly withRows?: boolean;
  /** Stop once more than this many stored rows have matched. */
  readonly limit?: number;
}

export interface Match {
  /** The position, among the rows that were looked up, of the one that matched. */
  readonly probe: number;
  readonly id: string;
  readonly row?: Row | undefined;
}

export function columnSide(table: Table, columns: readonly number[]): Side {
  return {
    table,
    columns,
    keys: columns.map((column) => ({ expression: quote(table.columns[column]!.name), column })),
  };
}

export function keyName(at: number): string {
  return `"#key${at}"`;
}

/** A subquery of `outputs` and then the keys. */
export function keyed({ keys, predicate }: Side, source: string, outputs: string): string {
  const named = keys.map(({ expression }, at) => `${expression} AS ${keyName(at)}`);
  return `(SELECT ${outputs}, ${named.join(', ')} FROM ${source} AS r WHERE ${predicate ?? 'true'})`;
}

/**
 * Joins rows held in memory (the probes) to a table as the run has left it (the target). Stored and pending rows are
 * joined separately, so that the first join can use an index and the second a hash.
 */
export async function lookup(prediction: Prediction, join: Join, rows: readonly Row[]): Promise<Match[]> {
  if (rows.length === 0) return [];
  const { overlay } = prediction;
  const { probe, target, withRows, limit } = join;
  const { table } = target;
  assumeRowSecurity(prediction, table);
  const condition = probe.keys
    .map((_key, at) => join.compare(`p.${keyName(at)}`, `t.${keyName(at)}`, at))
    .join(' AND ');

  const select = (query: SelectBuilder, source: string, id: string, columns: readonly string[]): string => {
    const probes = keyed(probe, query.rows(probe.table, rows, probe.columns), ORDINAL);
    const targets = keyed(target, source, [`${id} AS ${ID}`, ...columns].join(', '));
    const outputs = [`p.${ORDINAL}`, ...[ID, ...columns].map((name) => `t.${name}`)];
    return `SELECT ${outputs.join(', ')} FROM ${probes} AS p JOIN ${targets} AS t ON ${condition}`;
  };

  const findStored = async (): Promise<Match[]> => {
    const query = new SelectBuilder(prediction);
    const columns = withRows ? table.columns.map(({ name }) => quote(name)) : [];
    const text = `${select(query, table.sql, rowId(table), columns)} LIMIT ${limit === undefined ? 'ALL' : limit + overlay.size(table) + 1}`;
    const result = await query.run(text);
    if (withRows) prediction.takenRows.push({ sql: query.toSql(text), table, result, incidentalFields: [1] });
    const visible = overlay.changedThrough(table)
      ? result.rows.filter(([, id]) => !overlay.get(table, id!))
      : result.rows;
    return visible.map((row) => ({
      probe: Number(row[0]),
      id: row[1]!,
      row: withRows ? inUtc(table, row.slice(2)) : undefined,
    }));
  };

  const findPending = async (): Promise<Match[]> => {
    const live = overlay.rows(table, filtersOf(join, rows)).filter(({ current }) => current);
    if (live.length === 0) return [];
    const query = new SelectBuilder(prediction);
    const current = live.map((row) => row.current!);
    const source = query.rows(table, current, target.columns);
    const result = await query.run(`${select(query, source, ORDINAL, [])} ORDER BY 2`);
    return result.rows.map(([at, place]) => ({
      probe: Number(at),
      id: live[Number(place)]!.id,
      row: current[Number(place)],
    }));
  };

  const [stored, pending] = await Promise.all([findStored(), findPending()]);
  return stored.concat(pending).sort((a, b) => a.probe - b.probe);
}

function filtersOf({ probe, target, isEquality }: Join, rows: readonly Row[]): Filter[] {
  return target.keys.flatMap(({ column }, at) => {
    const source = probe.keys[at]!.column;
    if (column === null || source === null || !isEquality(at)) return [];
    const { equality } = target.table.columns[column]!;
    const comparable = equality !== null && equality === probe.table.columns[source]!.equality;
    return comparable ? [{ column, values: rows.flatMap((row) => row[source] ?? []) }] : [];
  });
}
