import type { Limits } from '../plan/limits.js';
import type { Connection } from './connection.js';
import { countersOff, unsupported } from './errors.js';
import type { Run } from './run.js';

/**
 * Lowers the statement timeout to the run's limit, and spares one-off queries the cost of JIT compilation.
 * It also turns on the row counters that the audit reads, which only a superuser may do.
 */
const LIMIT_RUN = `
  SELECT set_config('jit', 'off', true), set_config('statement_timeout',
    least($1::int8, nullif(extract(epoch FROM current_setting('statement_timeout')::interval) * 1000, 0)::int8)::text, true),
    CASE WHEN current_setting('is_superuser')::boolean THEN set_config('track_counts', 'on', true) END`;

const FINAL_STATE = `
  SELECT current_setting('transaction_read_only') = 'on' AND pg_current_xact_id_if_assigned() IS NULL,
    current_setting('track_counts')`;

export type IsolationLevel = 'SERIALIZABLE' | 'REPEATABLE READ' | 'READ COMMITTED';

export function beginPreview(connection: Connection, { duration }: Limits): void {
  connection.defer('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY');
  connection.defer(LIMIT_RUN, [String(Math.ceil(duration))]);
}

/** Always rolls back. READ ONLY is no sandbox, so it first makes sure that nothing got round it. */
export async function endPreview({ connection, findings }: Run, needsCounters: boolean): Promise<void> {
  const [{ rows }] = await Promise.all([connection.query(FINAL_STATE), connection.query('ROLLBACK')]);
  const [stillReadOnly, counters] = rows[0]!;
  if (stillReadOnly !== 't') findings.refuse(unsupported('A function that gets round READ ONLY'));
  if (needsCounters && counters !== 'on') findings.refuse(countersOff());
}

interface ExecutionOptions {
  readonly avoidScans?: boolean;
  /** `LOCK TABLE` statements to run before the snapshot is taken, which any query would do. */
  readonly tableLocks?: readonly string[];
}

export function beginExecution(
  connection: Connection,
  level: IsolationLevel,
  { duration }: Limits,
  { avoidScans = false, tableLocks = [] }: ExecutionOptions = {},
): void {
  connection.defer(`BEGIN ISOLATION LEVEL ${level}`);
  if (tableLocks.length > 0) {
    connection.defer(`SET LOCAL statement_timeout = ${Math.ceil(duration)}`);
    for (const statement of tableLocks) connection.defer(statement);
    connection.defer('SET LOCAL statement_timeout TO DEFAULT');
  }
  // Under SERIALIZABLE a scan conflicts with every write to its table, and small tables are always scanned.
  if (avoidScans) connection.defer('SET LOCAL enable_seqscan = off');
  connection.defer(LIMIT_RUN, [String(Math.ceil(duration))]);
}

/** `COMMIT` of a failed transaction raises nothing, and only answers `ROLLBACK`. */
export async function commit(connection: Connection): Promise<void> {
  const { command } = await connection.query('COMMIT');
  if (command !== 'COMMIT') throw new Error('The transaction had failed, and was rolled back.');
}
