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

export function limitRun(connection: Connection, { duration }: Limits): void {
  connection.defer(LIMIT_RUN, [String(Math.ceil(duration))]);
}
