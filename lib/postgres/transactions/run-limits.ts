import type { Limits } from '../../plan/limits.js';
import type { Connection } from '../wire/connection.js';

/**
 * Lowers the statement timeout to the run's limit, and spares one-off queries the cost of JIT compilation.
 * It also turns on the row counters that the audit reads, which only a superuser may do.
 */
const LIMIT_RUN = `
  SELECT set_config('jit', 'off', true), set_config('statement_timeout',
    least($1::int8, nullif(extract(epoch FROM current_setting('statement_timeout')::interval) * 1000, 0)::int8)::text, true),
    CASE WHEN current_setting('is_superuser')::boolean THEN set_config('track_counts', 'on', true) END`;

/**
 * At its `query_timeout` pg only stops waiting, and the statement would run on with the plan's locks. So the server
 * stops it too, this many milliseconds later.
 */
const QUERY_TIMEOUT_MARGIN = 100;

export function limitRun(connection: Connection, { duration }: Limits): void {
  const timeout = Math.min(duration, queryTimeoutOf(connection) + QUERY_TIMEOUT_MARGIN);
  connection.defer(LIMIT_RUN, [String(Math.ceil(timeout))]);
}

function queryTimeoutOf({ client }: Connection): number {
  const { connectionParameters } = client as { connectionParameters?: { query_timeout?: unknown } };
  return Number(connectionParameters?.query_timeout) || Infinity;
}
