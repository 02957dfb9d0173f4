import type { Action } from '../../plan/plan.js';
import { positionsWhere, type ColumnShape, type Row, type TableShape } from '../../plan/table.js';
import { toIsoTimestamp } from '../../plan/unknowns/tokens.js';
import { quote } from '../wire/sql.js';

export interface Column extends ColumnShape {
  /** Its `attnum`. */
  readonly number: number;
  readonly type: string;
  /** Without domains, lengths or scales. */
  readonly baseType: string;
  /** The length limit of a type such as `varchar(n)`. A cast truncates to it, but an assignment fails. */
  readonly length: Readonly<{ type: string; modifier: number }> | null;
  readonly collation: string | null;
  readonly notNull: boolean;
  readonly default: string | null;
  readonly generated: string | null;
  readonly identity: boolean;
  /** The name of the sequence that a `serial` column takes its values from. */
  readonly sequence: string | null;
  /** Its sequence is too high for the usual range of provisional ids to be safe. */
  readonly highSequence: boolean;
  /** Set when two values are equal exactly if their text is. */
  readonly equality: 'integer' | 'uuid' | 'text' | null;
  readonly groupable: boolean;
}

export interface Check {
  readonly name: string;
  readonly expression: string;
  readonly columns: readonly number[];
}

/** A unique index or an exclusion constraint. */
export interface Index {
  readonly name: string;
  readonly exclusion: boolean;
  readonly keys: readonly Readonly<{
    label: string;
    expression: string;
    operator: string;
    column: number | null;
  }>[];
  readonly predicate: string | null;
  readonly columns: readonly number[];
  /** Its last key is a range, which may not be empty. */
  readonly withoutOverlaps: boolean;
  readonly nullsEqual: boolean;
  readonly deferrable: boolean;
  readonly deferred: boolean;
}

export type KeyAction = 'no action' | 'restrict' | 'cascade' | 'set null' | 'set default';

/** Tables and columns are given by OID and `attnum`, which stay valid when the other table is renamed. */
export interface ForeignKey {
  readonly name: string;
  readonly child: number;
  readonly childColumns: readonly number[];
  readonly parent: number;
  readonly parentColumns: readonly number[];
  readonly operators: readonly string[];
  readonly onDelete: KeyAction;
  readonly onUpdate: KeyAction;
  /** The columns that `ON DELETE SET NULL` or `SET DEFAULT` sets. */
  readonly deleteSets: readonly number[];
  /** Its name on each partition of the parent. */
  readonly partitionNames: Readonly<Record<string, string>>;
  readonly matchFull: boolean;
  readonly deferrable: boolean;
  readonly deferred: boolean;
}

export interface Trigger {
  readonly name: string;
  readonly events: readonly Action[];
  readonly perRow: boolean;
  readonly before: boolean;
  /** The names in `UPDATE OF`. */
  readonly columns: readonly string[];
  /** Its table, which for a row trigger may be one partition. */
  readonly on: Readonly<{ oid: number; schema: string; relation: string }>;
  /** It is a partition's copy of the whole table's trigger. */
  readonly inherited: boolean;
  /** The function's OID. */
  readonly function: number;
  readonly arguments: readonly string[];
  readonly when: string | undefined;
  /** The names of its transition tables. */
  readonly oldTable: string | null;
  readonly newTable: string | null;
  readonly deferrable: boolean;
  readonly deferred: boolean;
}

export interface Partition {
  readonly schema: string;
  readonly relation: string;
  readonly bound: string;
  /** The partition's own name for each index of the whole table. */
  readonly indexes: Readonly<Record<string, string>>;
}

export interface Table extends TableShape {
  readonly oid: number;
  readonly schema: string;
  readonly relation: string;
  /** The quoted, qualified name. */
  readonly sql: string;
  readonly columns: readonly Column[];
  /** The positions of the columns whose text depends on the time zone. */
  readonly zoned: readonly number[];
  readonly checks: readonly Check[];
  readonly indexes: readonly Index[];
  readonly outgoing: readonly ForeignKey[];
  /** In the order that PostgreSQL acts on them. */
  readonly incoming: readonly ForeignKey[];
  /** In firing order. */
  readonly triggers: readonly Trigger[];
  readonly rules: readonly Action[];
  readonly partitions: readonly Partition[] | null;
  /** Its partitions that have partitions of their own, the deepest first. */
  readonly branches: readonly Omit<Partition, 'indexes'>[];
  /** For a partition, the condition that its rows meet. */
  readonly bound: string | null;
  /** The columns that its bound, and those of its partitions, test. */
  readonly boundColumns: readonly number[];
  /** The top of its partition or inheritance tree. Tables with one root share rows. */
  readonly root: number;
  /** Why writes to it cannot be predicted. */
  readonly unsupportedReason: string | null;
}

export function positionsOf(table: Table, numbers: readonly number[]): number[] {
  return numbers.map((number) => table.columns.findIndex((column) => column.number === number));
}

export function positionsNamed(table: Table, names: Iterable<string>): number[] {
  const wanted = new Set(names);
  return positionsWhere(table, ({ name }) => wanted.has(name));
}

/** The assigned columns, and the generated ones that follow from them. */
export function affectedBy(table: Table, assigned: readonly number[]): number[] {
  const isAssigned = (at: number): boolean => assigned.includes(at);
  return positionsWhere(table, ({ inputs }, at) => isAssigned(at) || inputs.some(isAssigned));
}

export function columnList(table: Table, alias?: string): string {
  return table.columns.map(({ name }) => quote(alias, name)).join(', ');
}

/** SQL for a whole row as one text, which `parseRows` reads. */
export function rowText(table: Table, alias?: string): string {
  return `ROW(${columnList(table, alias)})::text`;
}

/** SQL for a stored row's physical location, which identifies it within one snapshot even if it has no key. */
export function rowId(table: Table, alias?: string): string {
  const place = `${quote(alias, 'ctid')}::text`;
  const spansTables = table.partitions || table.root !== table.oid;
  return spansTables ? `${quote(alias, 'tableoid')}::text || ${place}` : place;
}

/** The row with its `timestamptz` values in UTC, so that its text does not depend on the session's time zone. */
export function inUtc(table: Table, row: Row): Row {
  if (table.zoned.length === 0) return row;
  const isLocal = (cell: string | null, at: number): cell is string =>
    cell !== null && table.zoned.includes(at) && !cell.endsWith('+00');
  if (table.zoned.every((at) => !isLocal(row[at] ?? null, at))) return row;
  return row.map((cell, at) =>
    isLocal(cell, at) ? toIsoTimestamp(cell).replace(/T(.{8})(?:(\.\d*[1-9])0*|\.0+)Z$/, ' $1$2+00') : cell,
  );
}
