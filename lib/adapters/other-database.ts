import type { ClientBase } from 'pg';
import { Blocker, unsupported } from '../plan/issue.js';
import { searchableText } from '../plan/json.js';
import { done } from '../postgres/session/session.js';
import { parse, type Statement } from '../postgres/syntax/statement.js';
import { Connection, toObjects } from '../postgres/wire/connection.js';
import { sqlState } from '../postgres/wire/errors.js';
import { toParameters } from '../postgres/wire/parameters.js';
import type { PgQuery } from '../postgres/wire/pg-queries.js';
import type { Result } from '../postgres/wire/pipeline.js';
import { outsideScope } from '../scope/context.js';
import type { Scope } from '../scope/scope.js';

export type DriverResult = Omit<Result, 'rows'> & { readonly rows: readonly unknown[] };

/** A second data source is outside the plan's transaction, so it may be read, on trust, and never written. */
export function checkOtherStatement(scope: Scope, text: string): 'read' | 'transaction' {
  const { type, references } = scope.refusing(() => parseOrRefuse(text));
  if (type === 'TransactionStmt' || text.startsWith('SET TRANSACTION ')) return 'transaction';
  const reads = type === 'VariableShowStmt' || (type === 'SelectStmt' && !references.hidesWrite);
  if (!reads) throw scope.findings.refuse(otherDataSourceWrite());
  const assumption = 'What was read through a second data source is not checked again.';
  scope.findings.assume('second-data-source', assumption);
  return 'read';
}

export async function queryOtherDatabase(
  scope: Scope,
  client: ClientBase,
  query: PgQuery,
): Promise<DriverResult> {
  if (checkOtherStatement(scope, query.text) === 'transaction') return done('');
  try {
    const result = await outsideScope(() => readOnly(client, query));
    scope.transaction.noteKnown(() => searchableText(result.rows));
    return result;
  } catch (error) {
    throw sqlState(error) === '25006' ? scope.findings.refuse(otherDataSourceWrite()) : error;
  }
}

/**
 * Runs a query read-only, in one round trip, so that nobody who shares the client gets in between. It starts as an
 * implicit transaction, which a failure ends by itself.
 */
async function readOnly(
  client: ClientBase,
  { text, values, rowMode, types = client }: PgQuery,
): Promise<DriverResult> {
  const connection = new Connection(client);
  const parameters = toParameters(values ?? []);
  connection.defer("SELECT set_config('transaction_read_only', 'on', true)");
  const [result] = await Promise.all([
    connection.query(text, parameters),
    connection.query('BEGIN'),
    connection.query('ROLLBACK'),
  ]);
  if (rowMode !== 'array') return { ...result, rows: toObjects(result, types) };
  // Columns may share a name, so they are given distinct ones to be parsed by.
  const fields = result.fields.map((field, at) => ({ ...field, name: String(at) }));
  return { ...result, rows: toObjects({ ...result, fields }, types).map((row) => Object.values(row)) };
}

function parseOrRefuse(text: string): Statement {
  try {
    return parse(text);
  } catch (error) {
    if (error instanceof Blocker) throw error;
    throw unsupported(
      'A statement for a second data source that the parser cannot read',
      'Make it in a @Source method if it reads, or in an @Effect method if it writes.',
    );
  }
}

function otherDataSourceWrite(): Blocker {
  return new Blocker(
    'unsupported_statement',
    'A write through a second data source cannot be previewed.',
    "Make it in an @Effect method. If it is the operation's main data source, name it in PlannableModule's dataSource option.",
  );
}
