import type { ClientBase } from 'pg';
import { unsupported } from '../../plan/issue.js';
import { Connection } from '../wire/connection.js';
import { arrayOf } from '../wire/sql.js';
import { isHarmless, readSettings, type SettingValues } from './settings.js';

/** The same text on two connections means the same server, database and login role. */
export const IDENTITY = `concat_ws('/', extract(epoch FROM pg_postmaster_start_time()), current_database(), session_user)`;

/**
 * No view lists the settings whose names the app makes up, such as `app.tenant`. So every dotted name is tried that
 * the app has been seen to set, in `$1`, or that a policy, a default or a function has in quotes.
 */
const STATE = String.raw`
  WITH definitions(text) AS (
    SELECT concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_policy
    UNION ALL SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adbin::text ~ ':funcid (2077|3294) '
    UNION ALL SELECT prosrc FROM pg_proc WHERE oid >= 16384 AND prosrc ~* 'current_setting|set_config'
  ), names(name) AS (
    SELECT lower(name) FROM pg_settings WHERE source IN ('client', 'session') AND name !~ '^transaction_'
    UNION SELECT unnest($1::text[] || '{role,search_path,timezone}')
    UNION SELECT lower(found[1]) FROM definitions, regexp_matches(text, '''([a-z_]\w*(?:\.[a-z_]\w*)+)''', 'gi') found)
  SELECT ${IDENTITY}, session_user, EXISTS (SELECT FROM pg_class WHERE relnamespace = pg_my_temp_schema()),
    json_object_agg(name, coalesce(current_setting(name, true), ''))
  FROM names WHERE name !~ '^plannable\.'`;

const SETS_SOMETHING = /(^|;)\s*(set|reset|discard)\s|set_config/i;
const DOTTED_NAME =
  /(?:\bset\s+(?:local\s+|session\s+)?"?|'|^)([a-z_]\w*(?:\.[a-z_]\w*)+)(?="?\s*(?:=|to\b)|'|$)/gi;
const MOST_NAMES = 200;

/** What the app has done to one of its real connections, outside any run. */
export interface ConnectionState {
  readonly identity: string;
  readonly user: string;
  readonly hasTemporaryTables: boolean;
  readonly settings: SettingValues;
}

const customNames = new Set<string>();
const revisions = new WeakMap<object, number>();

/** Call it with each statement that the app sends on a real connection. */
export function noteStatement(client: object, text: string, values: readonly unknown[]): void {
  if (!SETS_SOMETHING.test(text)) return;
  revisions.set(client, revisionOf(client) + 1);
  // The name may be a parameter. Trying a value for a name does no harm.
  const sources = /set_config\s*\(\s*\$/i.test(text) ? [text, ...values] : [text];
  for (const source of sources.filter((item) => typeof item === 'string')) {
    for (const [, name] of source.matchAll(DOTTED_NAME)) {
      customNames.delete(name!.toLowerCase());
      customNames.add(name!.toLowerCase());
      if (customNames.size > MOST_NAMES) customNames.delete(customNames.values().next().value!);
    }
  }
}

/** Grows whenever the app is seen to change a setting of this connection. */
export function revisionOf(client: object): number {
  return revisions.get(client) ?? 0;
}

export async function readConnectionState(client: ClientBase): Promise<ConnectionState> {
  const { rows } = await new Connection(client).query(STATE, [arrayOf(customNames)]);
  const [identity, user, temporary, settings] = rows[0] as string[];
  return {
    identity: identity!,
    user: user!,
    hasTemporaryTables: temporary === 't',
    settings: JSON.parse(settings!) as SettingValues,
  };
}

/** The settings that make a run's connection act as one in this state does. Refuses a state that it cannot take on. */
export async function settingsToAdopt(
  connection: Connection,
  state: ConnectionState,
): Promise<SettingValues> {
  const repair = 'Do without that on this route, or call the operation without a plan.';
  if (state.hasTemporaryTables)
    throw unsupported('A statement on a connection that has temporary tables', repair);
  const entries = Object.entries(state.settings);
  const fixed = [
    ...entries.filter(([name]) => !isHarmless(name)),
    ['session_authorization', state.user] as const,
  ];
  const own = await readSettings(
    connection,
    fixed.map(([name]) => name),
  );
  const [differing] = fixed.find(([name, value]) => own[name] !== value) ?? [];
  if (differing) throw unsupported(`A statement on a connection that has its own ${differing}`, repair);
  return Object.fromEntries(entries.filter(([name]) => isHarmless(name)));
}
