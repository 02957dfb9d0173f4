import pg, { type DatabaseError } from 'pg';
import { Blocker } from '../../plan/issue.js';
import { isRecord } from '../../plan/json.js';

export type ErrorFields = Partial<
  Pick<DatabaseError, 'schema' | 'table' | 'column' | 'constraint' | 'detail' | 'hint' | 'dataType'>
>;

const predicted = new WeakSet<object>();

/** The errors of a function's `RAISE`, each with its message as the function has it, with no value filled in. */
export const raisedMessages = new WeakMap<object, string | undefined>();

/** A predicted error, in the form in which the driver would raise it. */
export function databaseError(code: string, message: string, fields: ErrorFields = {}): DatabaseError {
  const error = new pg.DatabaseError(message, 0, 'error');
  return asPredicted(Object.assign(error, { severity: 'ERROR', code }, fields));
}

/** Marks an error as predicted: the app's statement would raise it, but the real transaction is still usable. */
export function asPredicted<Failure extends object>(error: Failure): Failure {
  predicted.add(error);
  return error;
}

export function isPredicted(error: unknown): error is DatabaseError {
  return predicted.has(error as object);
}

/** The SQLSTATE of an error from the server. */
export function sqlState(error: unknown): string | undefined {
  return isRecord(error) && 'severity' in error && typeof error.code === 'string' ? error.code : undefined;
}

export class ConnectionLost extends Error {
  override readonly name = 'ConnectionLost';

  constructor(cause: Error) {
    super(`The database connection was lost: ${cause.message}`, { cause });
  }
}

/** pg's `query_timeout` has passed. The server may still be running the statements, and may even commit them. */
export class QueryTimeout extends Error {
  override readonly name = 'QueryTimeout';

  constructor(cause: Error) {
    super("The database did not answer within the driver's query_timeout.", { cause });
  }
}

/** Tells the driver's own failures apart. An error from the server is returned as it is. */
export function classified(error: Error): Error {
  if (sqlState(error) !== undefined) return error;
  // pg gives this error no code or class.
  return error.message === 'Query read timeout' ? new QueryTimeout(error) : new ConnectionLost(error);
}

/** Whether the same transaction may succeed if it is tried again. */
export function isTransient(error: unknown): boolean {
  return error instanceof ConnectionLost || /^(40001|40P01|55P03|08(?!P01)|57P)/.test(sqlState(error) ?? '');
}

/** Whether the server or the driver gave up on a statement. Trying again would most likely take as long. */
export function isTimeout(error: unknown): boolean {
  return error instanceof QueryTimeout || sqlState(error) === '57014';
}

/** Whether the server refused a statement's data: a broken constraint, a value that does not fit, or a `RAISE`. */
export function isViolation(error: unknown): error is DatabaseError {
  const isRaised =
    sqlState(error) &&
    (raisedMessages.has(error as object) || (error as DatabaseError).routine === 'exec_stmt_raise');
  return Boolean(isRaised) || /^(2[1237]|44|P0)/.test(sqlState(error) ?? '');
}

export function trackCountsOff(): Blocker {
  return new Blocker(
    'audit_unavailable',
    "This request can set off a trigger, a cascade or a function, and PostgreSQL's track_counts is off, so execute could not check what they write.",
    "Turn it on for the app's role: ALTER ROLE <role> SET track_counts = on.",
  );
}
