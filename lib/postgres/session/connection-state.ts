import type { ClientBase } from 'pg';
import { unsupported } from '../../plan/issue.js';
import { Connection } from '../wire/connection.js';
import { arrayOf } from '../wire/sql.js';
import { isHarmless, readSettings, type ConnectionSettings, type SettingValues } from './settings.js';

/** The same text on two connections means the same server, database and login role. */
export const IDENTITY = `concat_ws('/', extract(epoch FROM pg_postmaster_start_time()), current_database(), session_user)`;

/**
 * No view lists the settings whose names the app makes up, such as `app.tenant`. So every dotted name is tried that
 * the app has been seen to set or read, in `$1`, or that a policy, a default, a view or a function has in quotes.
 */
const STATE = String.raw`
  WITH definitions(text) AS (
    SELECT concat(pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_policy
    UNION ALL SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adbin::text ~ ':funcid (2077|3294) '
    UNION ALL SELECT pg_get_viewdef(ev_class) FROM pg_rewrite WHERE oid >= 16384 AND ev_action::text ~ ':funcid (2077|3294) '
    UNION ALL SELECT concat(prosrc, pg_get_function_sqlbody(oid)) FROM pg_proc
      WHERE oid >= 16384 AND (prosrc ~* 'current_setting|set_config' OR prosqlbody::text ~ ':funcid (2077|3294) ')
  ), names(name) AS (
    SELECT lower(name) FROM pg_settings WHERE source IN ('client', 'session') AND name !~ '^transaction_'
    UNION SELECT unnest($1::text[] || '{role,search_path,timezone}')
    UNION SELECT lower(found[1]) FROM definitions, regexp_matches(text, '''([a-z_]\w*(?:\.[a-z_]\w*){1,16})''', 'gi') found)
  SELECT ${IDENTITY}, session_user, EXISTS (SELECT FROM pg_class WHERE relnamespace = pg_my_temp_schema()),
    json_object_agg(name, coalesce(current_setting(name, true), ''))
  FROM names WHERE name !~ '^plannable\.'`;

const TOUCHES_SETTING = /(^|;)\s*(set|reset|discard)\s|set_config|current_setting/i;
const DOTTED_NAME =
  /(?:\bset\s+(?:local\s+|session\s+)?"?|'|^)([a-z_]\w*(?:\.[a-z_]\w*)+)(?="?\s*(?:=|to\b)|'|$)/gi;
const MOST_NAMES = 200;

const READS_SETTING = /current_setting/i;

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
  if (!TOUCHES_SETTING.test(text)) return;
  revisions.set(client, revisionOf(client) + 1);
  for (const name of dottedNamesIn(text, values)) {
    // The names that were seen last are the ones kept.
    customNames.delete(name);
    customNames.add(name);
    if (customNames.size > MOST_NAMES) customNames.delete(customNames.values().next().value!);
  }
}

/** Takes on the real connection's value of each setting that a statement reads, since no other source may name it. */
export function adoptSettingsReadBy(
  text: string,
  values: readonly unknown[],
  real: ClientBase,
  target: ConnectionSettings,
): Promise<void> | undefined {
  const names = READS_SETTING.test(text) ? dottedNamesIn(text, values) : [];
  const missing = names.filter((name) => isHarmless(name) && !(name in target.adopted));
  if (missing.length === 0) return undefined;
  return readSettings(new Connection(real), missing).then(
    (found) => void (target.adopted = { ...found, ...target.adopted }),
  );
}

/** The name may be a parameter. Trying a value for a name does no harm. */
function dottedNamesIn(text: string, values: readonly unknown[]): string[] {
  const sources = /(set_config|current_setting)\s*\(\s*\$/i.test(text) ? [text, ...values] : [text];
  return sources.flatMap((source) =>
    typeof source === 'string'
      ? [...source.matchAll(DOTTED_NAME)].map(([, name]) => name!.toLowerCase())
      : [],
  );
}

/** Grows whenever the app is seen to change a setting of this connection, or to name one that it reads. */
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
  const names = Object.keys(state.settings).filter((name) => !isHarmless(name));
  const [own, { rows }] = await Promise.all([
    readSettings(connection, names),
    connection.query('SELECT session_user'),
  ]);
  const differing =
    rows[0]![0] === state.user
      ? names.find((name) => own[name] !== state.settings[name])
      : 'session_authorization';
  if (differing) throw unsupported(`A statement on a connection that has its own ${differing}`, repair);
  return Object.fromEntries(entries.filter(([name]) => isHarmless(name)));
}
