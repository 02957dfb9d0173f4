import { randomBytes } from 'node:crypto';
import { writeNode } from '../syntax/clauses.js';
import type { Statement } from '../syntax/statement.js';
import type { Connection } from '../wire/connection.js';
import type { Field, Parameter } from '../wire/pipeline.js';

/** The server's description of a statement as the app wrote it. */
export interface Description {
  readonly parameterTypes: readonly number[];
  readonly fields: readonly Field[];
  /** The indexes that its `ON CONFLICT` names or infers. */
  readonly arbiters: readonly string[];
}

type Explained = [{ Plan: { 'Conflict Arbiter Indexes'?: string[] } }];

/** pg reads a described statement's number of parameters as a signed 16-bit integer, and crashes on any more. */
export const MAX_DESCRIBED_PARAMETERS = 32_767;

const PARAMETER_TYPES = 'SELECT unnest(parameter_types)::oid FROM pg_prepared_statements WHERE name = $1';

/** Describes a statement without running it. `EXPLAIN` raises errors that a rewrite would miss, as for privileges. */
export async function describe(
  connection: Connection,
  statement: Statement,
  values: readonly Parameter[],
  types: readonly number[] = [],
): Promise<Description> {
  const { text } = statement;
  const format = writeNode(statement).onConflictClause ? 'JSON' : 'TEXT';
  const [explained, { parameterTypes = [], fields }] = await Promise.all([
    connection.query({ text: `EXPLAIN (FORMAT ${format}, COSTS OFF) ${text}`, values, types }),
    values.length > MAX_DESCRIBED_PARAMETERS
      ? describeInSql(connection, text)
      : connection.query({ text, types, describeOnly: true }),
  ]);
  const plan = format === 'JSON' ? (JSON.parse(explained.rows[0]![0]!) as Explained)[0].Plan : {};
  return { parameterTypes, fields, arbiters: plan['Conflict Arbiter Indexes'] ?? [] };
}

/**
 * Describes a statement with too many parameters for pg. Their types are read as rows, and the columns from an
 * `EXECUTE`, which has no parameters.
 */
async function describeInSql(connection: Connection, text: string): Promise<Omit<Description, 'arbiters'>> {
  const name = `plannable_${randomBytes(8).toString('hex')}`;
  connection.defer(`PREPARE ${name} AS ${text}`);
  const [{ rows }, { fields }] = await Promise.all([
    connection.query(PARAMETER_TYPES, [name]),
    connection.query({ text: `EXECUTE ${name}`, describeOnly: true }),
    connection.query(`DEALLOCATE ${name}`),
  ]);
  return { fields, parameterTypes: rows.map(([oid]) => Number(oid)) };
}
