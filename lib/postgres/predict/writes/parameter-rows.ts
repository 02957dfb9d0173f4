import type { Cell } from '../../../plan/table.js';
import type { Column } from '../../catalog/table.js';
import type { WriteNode } from '../../syntax/clauses.js';
import { unwrap, unwrapAll } from '../../syntax/tree.js';
import type { Parameter } from '../../wire/pipeline.js';
import type { SelectBuilder } from '../rewrite/select-builder.js';
import { castForColumn, defaultOf } from './new-row.js';

/** For each row of a `VALUES` list, the place of each value among the parameters. Null stands for `DEFAULT`. */
type ParameterGrid = readonly (readonly (number | null)[])[];

const grids = new WeakMap<WriteNode, ParameterGrid | undefined>();

/** The grid of a list that holds only `DEFAULT`s and parameters, each used once, as TypeORM's lists do. */
export function parameterGridOf(node: WriteNode): ParameterGrid | undefined {
  if (!grids.has(node)) grids.set(node, findGrid(node));
  return grids.get(node);
}

function findGrid({ selectStmt, withClause, cols }: WriteNode): ParameterGrid | undefined {
  if (unwrapAll(cols, 'ResTarget').some(({ indirection }) => indirection)) return undefined;
  const { valuesLists, sortClause, limitCount, limitOffset } = unwrap(selectStmt, 'SelectStmt') ?? {};
  if (!valuesLists || withClause || sortClause || limitCount || limitOffset) return undefined;
  let next = 0;
  const grid = unwrapAll(valuesLists, 'List').map(({ items }) =>
    items!.map((item) =>
      'SetToDefault' in item ? null : unwrap(item, 'ParamRef')?.number === next + 1 ? next++ : NaN,
    ),
  );
  return grid.some((row) => row.includes(NaN)) ? undefined : grid;
}

/**
 * A `SELECT` of the grid's rows from one array for each column, which is quick to plan however many rows there are.
 * `places` gives each column's place in a row of the grid, or -1.
 */
export function selectFromArrays(
  query: SelectBuilder,
  columns: readonly Column[],
  places: readonly number[],
  grid: ParameterGrid,
  values: readonly Parameter[],
): string {
  const arrays: string[] = [];
  const array = (cells: readonly Cell[]): string => `u.c${arrays.push(query.array(cells)) - 1}`;
  const outputs = columns.map((column, at) => {
    const sources = grid.map((row) => row[places[at]!] ?? null);
    if (sources.every((source) => source === null)) return castForColumn(column, defaultOf(query, column));
    const given = array(sources.map((source) => (source === null ? null : textOf(values[source] ?? null))));
    if (!sources.includes(null)) return castForColumn(column, given);
    const isDefault = array(sources.map((source) => (source === null ? 't' : 'f')));
    // A default that cannot be stored must fail only the rows that take it, so it is converted after the choice.
    const { baseType } = column;
    const choice = `CASE ${isDefault} WHEN 't' THEN (${defaultOf(query, column)})::${baseType} ELSE ${given}::${baseType} END`;
    return castForColumn(column, choice);
  });
  const source =
    arrays.length > 0
      ? `unnest(${arrays.join(', ')}) AS u(${arrays.map((_array, at) => `c${at}`).join(', ')})`
      : `generate_series(1, ${grid.length})`;
  return `SELECT ${outputs.join(', ')} FROM ${source}`;
}

/** Whether every value can go in a text array. A buffer is sent as binary, and can do so only for a `bytea` column. */
export function fitsArrays(
  columns: readonly Column[],
  grid: ParameterGrid,
  values: readonly Parameter[],
): boolean {
  const fits = (source: number | null, at: number): boolean =>
    source === null || !Buffer.isBuffer(values[source]) || columns[at]!.baseType === 'bytea';
  return grid.every((row) => row.every(fits));
}

function textOf(value: Parameter): Cell {
  return Buffer.isBuffer(value) ? `\\x${value.toString('hex')}` : value;
}
