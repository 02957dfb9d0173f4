import type { FuncCall } from 'libpg-query';
import { namesOf } from '../syntax/tree.js';
import type { Connection } from '../wire/connection.js';
import { arrayOf } from '../wire/sql.js';

/** What calling a function does, from the most harmless to the least. */
const BEHAVIOURS = [
  'pure',
  'clock',
  'random',
  'nextval',
  'lock',
  'try lock',
  'setting',
  'user stable',
  'user volatile',
  'refused',
] as const;

export type Behaviour = (typeof BEHAVIOURS)[number];

export interface Routine {
  readonly behaviour: Behaviour;
  /** Changes when the app's definition does. Null for the server's own functions, which never change. */
  readonly stamp: string | null;
  /** The settings that its body, or that of a function that it calls, changes with `set_config`. */
  readonly sets: readonly SettingChange[];
  readonly mentionsClock: boolean;
}

export interface SettingChange {
  readonly name: string;
  /** It ends with the transaction. */
  readonly local: boolean;
}

/** A volatile function written in C can do anything, so it is refused unless it is listed here. */
const KNOWN: readonly [RegExp, Behaviour][] = [
  [/^(now|(transaction|statement|clock)_timestamp|timeofday|pg_backend_pid)$/, 'clock'],
  [/^(random(_normal)?|array_(shuffle|sample)|gen_(random_uuid|random_bytes|salt)|uuidv[47])$/, 'random'],
  [/^(uuid_generate_v(1|1mc|4|7)|pgp_(sym|pub)_encrypt(_bytea)?)$/, 'random'],
  [/^pg_sleep(_for|_until)?$/, 'pure'],
  [/^nextval$/, 'nextval'],
  [/^pg_advisory_xact_lock(_shared)?$/, 'lock'],
  [/^pg_try_advisory_xact_lock(_shared)?$/, 'try lock'],
  [/^set_config$/, 'setting'],
  [/^(txid_current|pg_current_xact_id|(table|schema|database)_to_xml\w*|crosstab\d?|connectby)$/, 'refused'],
];

/** What a function body can do in spite of READ ONLY: switch it off, or send a notification. */
const ESCAPES_READ_ONLY = /transaction_read_only|\bread\s+write\b|\breset\s+all\b|\bnotify\s+[\w"]+\s*[,;]/i;

const CLOCK = /\b(current_(timestamp|time|date)|localtime(stamp)?)\b|'now'/i;

const OVERLOADS = `
  SELECT wanted.at, p.provolatile, p.xmin,
    CASE WHEN l.lanname NOT IN ('c', 'internal') AND n.nspname <> 'pg_catalog' THEN pg_get_functiondef(p.oid) END,
    l.lanpltrusted
  FROM unnest($1::text[], $2::name[]) WITH ORDINALITY wanted(schema, name, at)
  JOIN pg_proc p ON p.proname = wanted.name
  JOIN pg_namespace n ON n.oid = p.pronamespace
  JOIN pg_language l ON l.oid = p.prolang
  WHERE $3 OR coalesce(n.nspname = wanted.schema, pg_function_is_visible(p.oid))`;

interface Overload {
  readonly behaviour: Behaviour;
  readonly stamp: string;
  readonly source: string | null;
}

export function functionName({ funcname }: FuncCall): string {
  return namesOf(funcname).slice(-2).join('.');
}

/** Classifies functions by the least harmless of their overloads. A name that no function has is left out. */
export async function loadRoutines(
  connection: Connection,
  names: readonly string[],
): Promise<Map<string, Routine>> {
  const routines = new Map<string, Routine>();
  for (const [at, overloads] of (await findOverloads(connection, names, false)).entries()) {
    if (overloads.length === 0) continue;
    const own = overloads.filter(({ source }) => source !== null);
    const rank = Math.max(...overloads.map(({ behaviour }) => BEHAVIOURS.indexOf(behaviour)));
    const reached = await withCallees(connection, own, new Set());
    const source = reached.map((overload) => overload.source ?? '').join('\n');
    const sets = settingsChangedIn(source);
    const escapes =
      !sets || ESCAPES_READ_ONLY.test(source) || reached.some(({ behaviour }) => behaviour === 'refused');
    routines.set(names[at]!, {
      behaviour: escapes ? 'refused' : BEHAVIOURS[rank]!,
      stamp: own.length > 0 ? own.map(({ stamp }) => stamp).join() : null,
      sets: sets ?? [],
      mentionsClock: CLOCK.test(source) || reached.some(({ behaviour }) => behaviour === 'clock'),
    });
  }
  return routines;
}

async function findOverloads(
  connection: Connection,
  names: readonly string[],
  anySchema: boolean,
): Promise<Overload[][]> {
  const parts = names.map((name) => name.split('.'));
  const { rows } = await connection.query(OVERLOADS, [
    arrayOf(parts.map((part) => part.at(-2) ?? null)),
    arrayOf(parts.map((part) => part.at(-1)!)),
    String(anySchema),
  ]);
  return parts.map((part, index) =>
    rows
      .filter(([at]) => Number(at) === index + 1)
      .map(([, volatility, stamp, source = null, trusted]) => ({
        behaviour:
          source === null ? builtIn(part.at(-1)!, volatility!) : userDefined(volatility!, trusted === 't'),
        stamp: stamp!,
        source,
      })),
  );
}

function builtIn(name: string, volatility: string): Behaviour {
  return KNOWN.find(([pattern]) => pattern.test(name))?.[1] ?? (volatility === 'v' ? 'refused' : 'pure');
}

function userDefined(volatility: string, trustedLanguage: boolean): Behaviour {
  if (volatility === 'v') return trustedLanguage ? 'user volatile' : 'refused';
  return volatility === 's' ? 'user stable' : 'pure';
}

/**
 * These functions, and all that they may call. A body can be in any language and can build SQL in strings, so every
 * word before a bracket is taken for a possible call.
 */
async function withCallees(
  connection: Connection,
  overloads: readonly Overload[],
  seen: Set<string>,
): Promise<Overload[]> {
  const words = overloads.flatMap(({ source }) => source?.toLowerCase().match(/\w+(?="?\s*\()/g) ?? []);
  const names = [...new Set(words)].filter((name) => !seen.has(name));
  if (names.length === 0) return [...overloads];
  for (const name of names) seen.add(name);
  const callees = (await findOverloads(connection, names, true)).flat();
  return [...overloads, ...(await withCallees(connection, callees, seen))];
}

/**
 * The `set_config` calls in function bodies, or undefined if one computes the setting's name. A change counts as local
 * only if its last argument is a literal `true`.
 */
function settingsChangedIn(source: string): SettingChange[] | undefined {
  const calls = source.split(/\bset_config"?\s*\(/i).slice(1);
  const changes = calls.flatMap((call) => {
    const [, name, rest = ''] = /^\s*'([\w.]+)'\s*,([^;]*)/.exec(call) ?? [];
    return name ? [{ name, local: /,\s*true\s*\)/i.test(rest) && !/\bfalse\b/i.test(rest) }] : [];
  });
  return changes.length === calls.length ? changes : undefined;
}
