import type { DatabaseError } from 'pg';
import type { RowChange } from '../../../plan/capture.js';
import { pick, type Row } from '../../../plan/table.js';
import type { Check, Column, Index, KeyAction, Partition, Table } from '../../catalog/table.js';
import { brokenReferences } from '../../violations/broken-reference.js';
import { databaseError, type ErrorFields } from '../../wire/errors.js';
import type { Reference } from '../cascades/reference.js';
import type { Prediction } from '../prediction.js';
import { movesPartition, partitionsOf } from './routing.js';

/** Where a row is stored. For a partitioned table, errors name the partition. */
type Place = Pick<Partition, 'schema' | 'relation'> & Partial<Partition>;

export type Violation = (place: Place) => DatabaseError;

/** Throws a violation's error, naming the partition that the row is in. */
export async function raise(
  prediction: Prediction,
  table: Table,
  row: Row,
  violation: Violation,
): Promise<never> {
  const [partition] = await partitionsOf(prediction, table, [row]);
  throw violation(partition ?? { schema: table.schema, relation: table.relation });
}

function errorAt({ schema, relation }: Place, code: string, message: string, fields?: ErrorFields) {
  return databaseError(code, message, { schema, table: relation, ...fields });
}

export function notNull({ name }: Column): Violation {
  return (place) => {
    const message = `null value in column "${name}" of relation "${place.relation}" violates not-null constraint`;
    return errorAt(place, '23502', message, { column: name });
  };
}

export function failedCheck({ name }: Check): Violation {
  return (place) => {
    const message = `new row for relation "${place.relation}" violates check constraint "${name}"`;
    return errorAt(place, '23514', message, { constraint: name });
  };
}

export function emptyPeriod({ name }: Column): Violation {
  return ({ relation }) =>
    databaseError(
      '23514',
      `empty WITHOUT OVERLAPS value found in column "${name}" in relation "${relation}"`,
    );
}

export function outOfBounds({ schema, relation, partitions }: Table): Violation {
  const message = partitions
    ? `no partition of relation "${relation}" found for row`
    : `new row for relation "${relation}" violates partition constraint`;
  return () => errorAt({ schema, relation }, '23514', message);
}

export function duplicate({ name, keys, exclusion }: Index, row: Row): Violation {
  const values = keys.map(({ column }) => (column === null ? '...' : (row[column] ?? 'null')));
  const key = `Key (${keys.map(({ label }) => label).join(', ')})=(${values.join(', ')})`;
  const [code, message, detail] = exclusion
    ? ['23P01', 'conflicting key value violates exclusion constraint', `${key} conflicts with existing key.`]
    : ['23505', 'duplicate key value violates unique constraint', `${key} already exists.`];
  return (place) => {
    const constraint = place.indexes?.[name] ?? name;
    return errorAt(place, code, `${message} "${constraint}"`, { constraint, detail });
  };
}

export function missingParent({ key: { name }, parent, child }: Reference, row: Row): Violation {
  const detail = `${keyText(child, row)} is not present in table "${parent.table.relation}".`;
  return (place) => {
    const message = `insert or update on table "${place.relation}" violates foreign key constraint "${name}"`;
    const error = errorAt(place, '23503', message, { constraint: name, detail });
    brokenReferences.set(error, { fault: 'missing parent', parent, child, rows: [row], complete: true });
    return error;
  };
}

export async function stillReferenced(
  prediction: Prediction,
  { key, parent, child }: Reference,
  change: RowChange,
  children: readonly Readonly<{ row?: Row | undefined }>[],
  action: KeyAction = 'no action',
): Promise<Violation> {
  const code = action === 'restrict' && prediction.catalog.cache.serverVersion >= 180_000 ? '23001' : '23503';
  const { schema, relation: table } = child.table;
  const detail = `${keyText(parent, change.before!)} is still referenced from table "${table}".`;
  const moved = await movesPartition(prediction, parent.table, change);
  return (place) => {
    const { relation } = moved ? parent.table : place;
    const constraint = key.partitionNames[relation] ?? key.name;
    const message = `update or delete on table "${relation}" violates foreign key constraint "${constraint}" on table "${table}"`;
    const error = databaseError(code, message, { schema, table, constraint, detail });
    const [rows, complete] = [
      children.map(({ row }) => row!),
      children.length <= prediction.budget.limits.rows,
    ];
    brokenReferences.set(error, { fault: 'still referenced', parent, child, rows, complete });
    return error;
  };
}

function keyText({ table, columns }: Reference['parent'], row: Row): string {
  return `Key (${columns.map((at) => table.columns[at]!.name).join(', ')})=(${pick(row, columns).join(', ')})`;
}

export function deferrableArbiter({ name }: Index): Violation {
  const message =
    'ON CONFLICT does not support deferrable unique constraints/exclusion constraints as arbiters';
  return (place) => errorAt(place, '55000', message, { constraint: place.indexes?.[name] ?? name });
}

export const affectedTwice: Violation = () =>
  databaseError('21000', 'ON CONFLICT DO UPDATE command cannot affect row a second time');

export const movedByUpsert: Violation = () =>
  databaseError('0A000', 'invalid ON UPDATE specification', {
    detail: 'The result tuple would appear in a different partition than the original tuple.',
  });
