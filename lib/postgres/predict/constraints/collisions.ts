import { entryOf } from '../../../plan/multimap.js';
import type { Row } from '../../../plan/table.js';
import type { Index, Table } from '../../catalog/table.js';
import type { Prediction } from '../prediction.js';
import { ORDINAL, SelectBuilder } from '../rewrite/select-builder.js';
import { keyed, keyName, lookup, type Join, type Match } from './lookup.js';

function joinOn(table: Table, index: Index): Join {
  const side = { table, keys: index.keys, predicate: index.predicate, columns: index.columns };
  return {
    probe: side,
    target: side,
    compare: (probe, target, at) => {
      const test = `${target} ${index.keys[at]!.operator} ${probe}`;
      return index.nullsEqual ? `(${test} OR ${target} IS NULL AND ${probe} IS NULL)` : test;
    },
    isEquality: (at) => !index.nullsEqual && index.keys[at]!.operator === 'OPERATOR(pg_catalog.=)',
  };
}

/** The rows in the table, stored or pending, that collide with each of these rows under an index. */
export function findCollisions(
  prediction: Prediction,
  table: Table,
  index: Index,
  rows: readonly Row[],
  withRows = false,
): Promise<Match[]> {
  return lookup(prediction, { ...joinOn(table, index), withRows }, rows);
}

/**
 * Finds collisions among these rows themselves. Returns, by each row's position, the names of the groups that it is
 * in. Two rows collide exactly when they share a group.
 */
export async function findMutualCollisions(
  prediction: Prediction,
  table: Table,
  index: Index,
  rows: readonly Row[],
): Promise<Map<number, string[]>> {
  const groupsByRow = new Map<number, string[]>();
  if (rows.length < 2) return groupsByRow;
  const query = new SelectBuilder(prediction);
  const { probe, compare } = joinOn(table, index);
  const source = keyed(probe, query.rows(table, rows, index.columns), ORDINAL);
  const keys = index.keys.map((_key, at) => keyName(at));

  const { rows: groups } = await query.run(
    index.exclusion
      ? `SELECT a.${ORDINAL} || ',' || b.${ORDINAL} FROM ${source} AS a JOIN ${source} AS b
         ON a.${ORDINAL} < b.${ORDINAL} AND ${keys.map((key, at) => compare(`a.${key}`, `b.${key}`, at)).join(' AND ')}`
      : `SELECT string_agg(${ORDINAL}::text, ',') FROM ${source} AS a
         WHERE ${index.nullsEqual ? 'true' : `num_nulls(${keys.join(', ')}) = 0`}
         GROUP BY ${keys.join(', ')} HAVING count(*) > 1`,
  );
  groups.forEach(([members], group) => {
    for (const at of members!.split(','))
      entryOf(groupsByRow, Number(at), () => []).push(`${index.name}#${group}`);
  });
  return groupsByRow;
}
