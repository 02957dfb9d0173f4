import type { DatabaseError } from 'pg';
import { pick, type Row } from '../../plan/table.js';
import type { Check, Column, ForeignKey, Index, Partition, Table } from '../catalog/table.js';
import { databaseError } from '../errors.js';
import type { Prediction } from './prediction.js';
import { Query } from './query.js';

/** Where a row is stored. For a partitioned table, errors name the partition. */
type Place = Pick<Partition, 'schema' | 'relation'> & Partial<Partition>;

export type Violation = (place: Place) => DatabaseError;

export async function raise(
  prediction: Prediction,
  table: Table,
  row: Row,
  violation: Violation,
): Promise<never> {
  if (!table.partitions?.length) throw violation({ schema: table.schema, relation: table.relation });
  const query = new Query(prediction);
  const cases = table.partitions.map(({ bound }, at) => `WHEN ${bound} THEN ${at}`);
  const { rows } = await query.run(
    `SELECT CASE ${cases.join(' ')} END FROM ${query.rows(table, [row])} AS r`,
  );
  throw violation(
    table.partitions[Number(rows[0]![0] ?? NaN)] ?? { schema: table.schema, relation: table.relation },
  );
}

export function notNull({ name }: Column): Violation {
  return ({ schema, relation }) =>
    databaseError(
      '23502',
      `null value in column "${name}" of relation "${relation}" violates not-null constraint`,
      { schema, table: relation, column: name },
    );
}

export function failedCheck({ name }: Check): Violation {
  return ({ schema, relation }) =>
    databaseError('23514', `new row for relation "${relation}" violates check constraint "${name}"`, {
      schema,
      table: relation,
      constraint: name,
    });
}

export function outOfBounds({ schema, relation, partitions }: Table): Violation {
  const message = partitions
    ? `no partition of relation "${relation}" found for row`
    : `new row for relation "${relation}" violates partition constraint`;
  return () => databaseError('23514', message, { schema, table: relation });
}

export function duplicate({ name, keys, exclusion }: Index, row: Row): Violation {
  const values = keys.map(({ column }) => (column === null ? '...' : (row[column] ?? 'null')));
  const key = `Key (${keys.map(({ label }) => label).join(', ')})=(${values.join(', ')})`;
  return ({ schema, relation, indexes }) => {
    const details = { schema, table: relation, constraint: indexes?.[name] ?? name };
    return exclusion
      ? databaseError(
          '23P01',
          `conflicting key value violates exclusion constraint "${details.constraint}"`,
          { ...details, detail: `${key} conflicts with existing key.` },
        )
      : databaseError('23505', `duplicate key value violates unique constraint "${details.constraint}"`, {
          ...details,
          detail: `${key} already exists.`,
        });
  };
}

export function missingParent({ name }: ForeignKey, parent: Table, key: string): Violation {
  return ({ schema, relation }) =>
    databaseError(
      '23503',
      `insert or update on table "${relation}" violates foreign key constraint "${name}"`,
      {
        schema,
        table: relation,
        constraint: name,
        detail: `${key} is not present in table "${parent.relation}".`,
      },
    );
}

export function stillReferenced(
  code: string,
  { name }: ForeignKey,
  parent: Table,
  child: Table,
  key: string,
): DatabaseError {
  return databaseError(
    code,
    `update or delete on table "${parent.relation}" violates foreign key constraint "${name}" on table "${child.relation}"`,
    {
      schema: child.schema,
      table: child.relation,
      constraint: name,
      detail: `${key} is still referenced from table "${child.relation}".`,
    },
  );
}

export function keyText(table: Table, columns: readonly number[], row: Row): string {
  return `Key (${columns.map((at) => table.columns[at]!.name).join(', ')})=(${pick(row, columns).join(', ')})`;
}
