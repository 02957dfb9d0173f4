import type { Connection } from '../connection.js';
import type { Field, Parameter } from '../pipeline.js';
import { writeNode } from '../syntax/clauses.js';
import type { Statement } from '../syntax/statement.js';

/** What the server makes of a statement as the app wrote it. */
export interface Description {
  readonly parameterTypes: readonly number[];
  readonly fields: readonly Field[];
  /** The indexes that its `ON CONFLICT` names or infers. */
  readonly arbiters: readonly string[];
}

type Explained = [{ Plan: { 'Conflict Arbiter Indexes'?: string[] } }];

/** `EXPLAIN` raises what a rewrite would miss: an illegal assignment, a missing privilege. It runs nothing. */
export async function describe(
  connection: Connection,
  statement: Statement,
  values: readonly Parameter[],
): Promise<Description> {
  const { text } = statement;
  const format = writeNode(statement).onConflictClause ? 'JSON' : 'TEXT';
  const [{ parameterTypes = [], fields }, explained] = await Promise.all([
    connection.query({ text, describeOnly: true }),
    connection.query(`EXPLAIN (FORMAT ${format}, COSTS OFF) ${text}`, values),
  ]);
  const plan = format === 'JSON' ? (JSON.parse(explained.rows[0]![0]!) as Explained)[0].Plan : {};
  return { parameterTypes, fields, arbiters: plan['Conflict Arbiter Indexes'] ?? [] };
}
