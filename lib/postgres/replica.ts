import type { Connection } from './connection.js';
import type { Database } from './database.js';

/** The time since the last replayed commit means lag only if the primary has written something since. */
const LAG = `
  SELECT CASE WHEN NOT pg_is_in_recovery() OR pg_last_wal_replay_lsn() >= $1::pg_lsn THEN 0
    ELSE extract(epoch FROM clock_timestamp() - pg_last_xact_replay_timestamp()) * 1000 END`;

export async function walPosition(primary: Database): Promise<string> {
  return (await primary.query('SELECT pg_current_wal_flush_lsn()')).rows[0]![0]!;
}

/** At most how many milliseconds a replica is behind a position of the primary. Infinity if it cannot tell. */
export async function lagBehind(replica: Connection, position: string): Promise<number> {
  return Math.max(0, Math.ceil(Number((await replica.query(LAG, [position])).rows[0]![0] ?? Infinity)));
}
