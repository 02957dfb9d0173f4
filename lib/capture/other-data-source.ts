import type { ClientBase } from 'pg';
import { Blocker } from '../plan/issue.js';
import { sqlState } from '../postgres/errors.js';
import { parse } from '../postgres/syntax/statement.js';
import { outsideScope } from './context.js';
import type { Scope } from './scope.js';

/** A second data source is outside the plan's transaction, so it may be read, on trust, and never written. */
export async function queryOtherDataSource(
  scope: Scope,
  connect: () => Promise<ClientBase>,
  text: string,
  values: readonly unknown[],
): Promise<unknown> {
  const { type, references } = scope.refusing(() => parse(text));
  if (type === 'TransactionStmt' || text.startsWith('SET TRANSACTION ')) return { rows: [] };
  if (type !== 'SelectStmt' || references.hidesWrite) throw scope.findings.refuse(otherDataSourceWrite());

  scope.findings.assume(
    'second-data-source',
    'What was read through a second data source is not checked again.',
  );
  const client = await outsideScope(connect);
  await client.query('BEGIN READ ONLY');
  try {
    return await client.query(text, [...values]);
  } catch (error) {
    throw sqlState(error) === '25006' ? scope.findings.refuse(otherDataSourceWrite()) : error;
  } finally {
    await client.query('ROLLBACK');
  }
}

export function otherDataSourceWrite(): Blocker {
  return new Blocker(
    'unsupported_statement',
    'A write through a second data source cannot be previewed.',
    "Make it in an @Effect method. If it is the operation's main data source, name it in PlannableModule's dataSource option.",
  );
}
