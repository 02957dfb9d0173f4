import type { Limits } from '../../plan/limits.js';
import type { Connection } from '../wire/connection.js';
import { arrayOf } from '../wire/sql.js';
import { limitRun } from './run-limits.js';

/** A FROM clause that gives the advisory lock `key` of each lock name in `$1`. */
export const LOCK_KEYS = `FROM unnest($1::text[]) name, hashtextextended('plannable.lock ' || name, 0) key`;

/** Takes locks until the transaction ends, waiting for them in the order given. */
export async function lockNames(connection: Connection, names: readonly string[]): Promise<void> {
  await connection.query(`SELECT pg_advisory_xact_lock(key) ${LOCK_KEYS}`, [arrayOf(names)]);
}

/**
 * Opens a transaction that holds the locks and has waited for none. A statement takes its snapshot before it
 * waits, so a wait inside the transaction would hide what the last holder committed.
 */
export async function beginHolding(
  connection: Connection,
  names: readonly string[],
  begin: () => void,
  limits: Limits,
): Promise<boolean> {
  const [values, deadline] = [[arrayOf(names)], Date.now() + limits.duration];
  do {
    // Waiters share the lock and drop it in the same round trip. If each took it in turn, it would pass
    // straight to the next in the queue, and nobody would ever find it free.
    connection.defer('BEGIN ISOLATION LEVEL READ COMMITTED');
    limitRun(connection, limits);
    connection.defer(`SELECT pg_advisory_xact_lock_shared(key) ${LOCK_KEYS}`, values);
    connection.defer('ROLLBACK');
    begin();
    const tryLocks = `SELECT bool_and(pg_try_advisory_xact_lock(key)) ${LOCK_KEYS}`;
    const { rows } = await connection.query(tryLocks, values);
    if (rows[0]![0] === 't') return true;
    connection.defer('ROLLBACK');
  } while (Date.now() < deadline);
  return false;
}
