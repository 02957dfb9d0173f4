/** A value in the database's own text form, which loses nothing. */
export type Cell = string | null;

/** One cell for each column of a table, in order. */
export type Row = readonly Cell[];

type ValueKind = 'boolean' | 'number' | 'json' | 'timestamp' | 'text';

export interface ColumnShape {
  readonly name: string;
  /** How a cell, or each element of an array, is written as JSON. */
  readonly kind: ValueKind;
  readonly array: boolean;
  /** Its default comes from a sequence. */
  readonly serial: boolean;
  /** It is part of a foreign key. */
  readonly references: boolean;
  /** A foreign key refers to it. */
  readonly referenced?: boolean;
  /** The positions of the columns that a generated column is computed from. */
  readonly inputs: readonly number[];
}

/** What the database says about a table. */
export interface TableShape {
  readonly name: string;
  readonly columns: readonly ColumnShape[];
  /** The positions of the primary key's columns. Empty when there is none. */
  readonly key: readonly number[];
}

export interface ColumnView extends ColumnShape {
  readonly shown: boolean;
  /** The operation's `show` option lists it by name, so even credentials inside it are shown. */
  readonly named: boolean;
  readonly volatile: boolean;
  /** Only its unknown values are shown. See `markTokenColumns`. */
  readonly holdsTokens?: true;
  /** A change to it by someone else does not make a plan stale. */
  readonly ignored: boolean;
  /** How the operation's options name it: `Entity.property`, or `table.column`. */
  readonly path: string;
  readonly role: 'version' | 'deletedAt' | null;
}

/** A table as one operation sees it. */
export interface TableView extends TableShape {
  readonly columns: readonly ColumnView[];
  /** The name to add to the operation's `show` option to list this table, or null if it is listed already. */
  readonly unlisted: string | null;
  /** The operation is a public route's. Its refusals name no row, since a key may be a token. */
  readonly anonymous?: true;
}

export function pick(row: Row, positions: readonly number[]): Row {
  return positions.map((position) => row[position] ?? null);
}

export function isSameRow(a: Row | null, b: Row | null): boolean {
  return a === null || b === null ? a === b : a.every((cell, at) => cell === b[at]);
}

/** Identifies a row by its key. In a table without one, equal rows are interchangeable. */
export function rowIdentity(table: TableShape, row: Row): string {
  if (table.key.length === 1) return row[table.key[0]!] ?? '';
  return JSON.stringify(table.key.length > 0 ? pick(row, table.key) : row);
}

export function differsIn(positions: readonly number[], a: Row, b: Row): boolean {
  for (const position of positions) if (a[position] !== b[position]) return true;
  return false;
}

export function positionsWhere<Column>(
  table: Readonly<{ columns: readonly Column[] }>,
  test: (column: Column, position: number) => unknown,
): number[] {
  return table.columns.flatMap((column, position) => (test(column, position) ? [position] : []));
}

/** A table with the two parts of its name, by which it is matched to an entity. */
export type NamedTable = TableShape & Readonly<{ schema: string; relation: string }>;

export type ViewOf = (table: TableShape) => TableView;
