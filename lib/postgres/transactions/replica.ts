import type { ConnectionPool } from '../wire/connection-pool.js';
import type { Connection } from '../wire/connection.js';

/** A replica's lag in milliseconds. It is 0 once it has replayed the primary's position in `$1`, however long ago. */
const LAG = `
  SELECT CASE WHEN NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= $1::pg_lsn THEN 0
    ELSE extract(epoch FROM clock_timestamp() - pg_last_xact_replay_timestamp()) * 1000 END`;

/**
 * Runs work on the replica, with the lag in milliseconds. Undefined if the replica is down or too far behind, or if
 * that cannot be told, as on a server that rejects the WAL functions.
 */
export async function tryReplica<T>(
  replica: ConnectionPool,
  primary: ConnectionPool,
  maxLag: number,
  work: (connection: Connection, lag: number) => Promise<T>,
): Promise<{ result: T } | undefined> {
  let hasRun = false;
  try {
    const position = (await primary.query('SELECT pg_current_wal_flush_lsn()')).rows[0]![0]!;
    return await replica.use(async (connection) => {
      const { rows } = await connection.query(LAG, [position]);
      const lag = Math.max(0, Math.ceil(Number(rows[0]![0] ?? Infinity)));
      hasRun = lag < maxLag;
      return hasRun ? { result: await work(connection, lag) } : undefined;
    });
  } catch (error) {
    // Work that has begun runs a handler, which must not run a second time on the primary.
    if (hasRun) throw error;
    return undefined;
  }
}
