import { isSameRow, positionsWhere, type Row, type TableShape } from '../../plan/table.js';
import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';
import type { Result } from '../wire/pipeline.js';
import { quote, selectRows } from '../wire/sql.js';

export interface DumpedTable extends TableShape {
  readonly schema: string;
  readonly relation: string;
  readonly sql: string;
  /** Statements that switch off, and on again, the triggers that fire even in replica mode. */
  readonly switches: readonly (readonly [off: string, on: string])[];
  readonly columns: readonly (TableShape['columns'][number] & Readonly<{ type: string; stored: boolean }>)[];
}

/** Every row and sequence of the app, as text. It is read from the tables, so it is an independent check on a plan. */
export interface Dump {
  readonly tables: ReadonlyMap<DumpedTable, readonly Row[]>;
  readonly sequences: ReadonlyMap<string, Row>;
}

const BELONGS_TO_APP = `n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'plannable')
  AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND classid = 'pg_class'::regclass AND deptype = 'e')`;

const TABLES = `
  SELECT json_build_object(
    'name', CASE n.nspname WHEN 'public' THEN c.relname::text ELSE n.nspname || '.' || c.relname END,
    'schema', n.nspname, 'relation', c.relname,
    'sql', format('%s%I.%I', CASE c.relkind WHEN 'r' THEN 'ONLY ' END, n.nspname, c.relname),
    'key', ARRAY(SELECT array_position(a.numbers, part) - 1 FROM unnest(k.conkey) part),
    'switches', ARRAY(
      SELECT json_build_array(
        format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', tgrelid::regclass, tgname),
        format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', tgrelid::regclass, CASE tgenabled WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, tgname))
      FROM pg_trigger WHERE tgenabled IN ('A', 'R') AND coalesce(pg_partition_root(tgrelid), tgrelid) = c.oid),
    'columns', a.columns)
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  LEFT JOIN pg_constraint k ON k.conrelid = c.oid AND k.contype = 'p',
  LATERAL (
    SELECT array_agg(attnum ORDER BY attnum) AS numbers, json_agg(json_build_object(
      'name', attname, 'type', format_type(atttypid, atttypmod), 'stored', attgenerated = '',
      'serial', pg_get_serial_sequence(c.oid::regclass::text, attname) IS NOT NULL,
      'kind', 'text', 'array', false, 'references', false, 'inputs', json_build_array()) ORDER BY attnum) AS columns
    FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped) a
  WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND a.numbers IS NOT NULL AND ${BELONGS_TO_APP}
  ORDER BY c.oid`;

const SEQUENCES = `
  SELECT format('%I.%I', n.nspname, c.relname) FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind = 'S' AND ${BELONGS_TO_APP} ORDER BY c.oid`;

const MAY_NOT_DISABLE_TRIGGERS =
  'The harness restores tables with triggers switched off, which this role may not do. ' +
  'Connect as a superuser, or run GRANT SET ON PARAMETER session_replication_role TO this role.';

/** Dumps and restores a database whose schema stays as it is. */
export class Dumper {
  private constructor(
    private readonly pool: ConnectionPool,
    readonly tables: readonly DumpedTable[],
    private readonly sequences: readonly string[],
  ) {}

  static async open(pool: ConnectionPool): Promise<Dumper> {
    const [tables, sequences] = await pool.use((connection) =>
      Promise.all([connection.query(TABLES), connection.query(SEQUENCES)]),
    );
    const dumped = tables.rows.map(([json]) => JSON.parse(json!) as DumpedTable);
    const sequenceNames = sequences.rows.map(([name]) => name!);
    const dumper = new Dumper(pool, dumped, sequenceNames);
    try {
      await dumper.withoutTriggers((connection) => connection.query('SELECT'));
    } catch (cause) {
      throw new Error(MAY_NOT_DISABLE_TRIGGERS, { cause });
    }
    return dumper;
  }

  dump(): Promise<Dump> {
    return this.pool.use(async (connection) => {
      connection.defer('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY');
      connection.defer(`SET LOCAL TimeZone = 'UTC'`);
      const read = (sql: string): Promise<Result> => connection.query(sql);
      const [tables, sequences] = await Promise.all([
        Promise.all(this.tables.map(({ sql }) => read(`SELECT * FROM ${sql}`))),
        Promise.all(this.sequences.map((name) => read(`SELECT last_value, is_called FROM ${name}`))),
        connection.query('COMMIT'),
      ]);
      return {
        tables: new Map(this.tables.map((table, at) => [table, tables[at]!.rows])),
        sequences: new Map(this.sequences.map((name, at) => [name, sequences[at]!.rows[0]!])),
      };
    });
  }

  /** Rewrites only the tables and sequences in which `current` differs. */
  async restore(wanted: Dump, current: Dump): Promise<void> {
    const tables = changedTables(current, wanted);
    const sequences = changedSequences(current, wanted);
    if (tables.length + sequences.length === 0) return;
    await this.withoutTriggers((connection) => {
      for (const table of tables) {
        for (const [off] of table.switches) connection.defer(off);
        refill(connection, table, wanted.tables.get(table)!);
        for (const [, on] of table.switches) connection.defer(on);
      }
      for (const name of sequences)
        connection.defer('SELECT setval($1, $2, $3)', [name, ...wanted.sequences.get(name)!]);
    });
  }

  /** Replaces `value` with `text` throughout a column. False if no row changed, or if the column refuses the text. */
  async replace(table: DumpedTable, column: string, value: string, text: string): Promise<boolean> {
    const update = `UPDATE ${table.sql} SET ${quote(column)} = $1::text WHERE ${quote(column)}::text = $2`;
    const updating = this.withoutTriggers((connection) => connection.query(update, [text, value]));
    return Boolean((await updating.catch(() => undefined))?.rowCount);
  }

  /** A transaction in which no trigger fires and no foreign key is checked. */
  withoutTriggers<T>(work: (connection: Connection) => T | Promise<T>): Promise<T> {
    return this.pool.use(async (connection) => {
      connection.defer('BEGIN');
      connection.defer('SET LOCAL session_replication_role = replica');
      connection.defer('SET LOCAL synchronous_commit = off');
      const result = await work(connection);
      await connection.query('COMMIT');
      return result;
    });
  }
}

export function changedTables(a: Dump, b: Dump): DumpedTable[] {
  const contents = (rows: readonly Row[]): string => {
    const texts = rows.map((row) => JSON.stringify(row));
    return texts.toSorted().join();
  };
  // An untouched table comes in the same order, and needs no sorting.
  const isSame = (one: readonly Row[], other: readonly Row[]): boolean =>
    one.length === other.length &&
    (one.every((row, at) => isSameRow(row, other[at]!)) || contents(one) === contents(other));
  return [...a.tables].filter(([table, rows]) => !isSame(rows, b.tables.get(table)!)).map(([table]) => table);
}

export function changedSequences(a: Dump, b: Dump): string[] {
  return [...a.sequences]
    .filter(([name, state]) => state.join() !== b.sequences.get(name)!.join())
    .map(([name]) => name);
}

function refill(connection: Connection, table: DumpedTable, rows: readonly Row[]): void {
  connection.defer(`DELETE FROM ${table.sql}`);
  if (rows.length === 0) return;
  const stored = positionsWhere(table, (column) => column.stored);
  const names = stored.map((at) => quote(table.columns[at]!.name)).join(', ');
  const [select, values] = selectRows(table, stored, rows);
  const target = quote(table.schema, table.relation);
  connection.defer(`INSERT INTO ${target} (${names}) OVERRIDING SYSTEM VALUE ${select}`, values);
}
