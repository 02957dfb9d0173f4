import type { FuncCall } from 'libpg-query';
import { namesOf } from '../syntax/tree.js';
import type { Connection } from '../wire/connection.js';
import { arrayOf } from '../wire/sql.js';
import { DEFINITION, isFollowable, type Definition } from './definition.js';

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
  /** Its result may depend on the time, on chance or on a sequence. */
  readonly varies: boolean;
  /** Its body, or that of a function that it calls, has a write or a notification in it. */
  readonly mayWrite: boolean;
  /** It may write, and a preview can follow all of it. */
  readonly isFollowed: boolean;
  /** Every word of those bodies, in lower case. The tables that it names are among them. */
  readonly words: ReadonlySet<string>;
  readonly definitions: readonly Definition[];
}

export interface SettingChange {
  readonly name: string;
  /** It ends with the transaction. */
  readonly local: boolean;
}

/** A volatile function written in C can do anything, so it is refused unless it is listed here. */
const KNOWN: readonly [RegExp, Behaviour][] = [
  [
    /^(now|(transaction|statement|clock)_timestamp|timeofday|pg_backend_pid|inet_client_(addr|port))$/,
    'clock',
  ],
  [/^(random(_normal)?|array_(shuffle|sample)|gen_(random_uuid|random_bytes|salt)|uuidv[47])$/, 'random'],
  [/^(uuid_generate_v(1|1mc|4|7)|pgp_(sym|pub)_encrypt(_bytea)?)$/, 'random'],
  [/^pg_sleep(_for|_until)?$/, 'pure'],
  [/^nextval$/, 'nextval'],
  [/^pg_advisory_xact_lock(_shared)?$/, 'lock'],
  [/^pg_try_advisory_xact_lock(_shared)?$/, 'try lock'],
  [/^set_config$/, 'setting'],
  [/^pg_notify$/, 'user volatile'],
  [/^(txid_current|pg_current_xact_id|(table|schema|database)_to_xml\w*|crosstab\d?|connectby)$/, 'refused'],
];

/** What a function body can do in spite of READ ONLY: switch it off, or send a notification. */
const ESCAPES_READ_ONLY = /transaction_read_only|\bread\s+write\b|\breset\s+all\b/i;
const NOTIFIES = /\bnotify\s+[\w"]+\s*[,;']|\bpg_notify\b/i;

/** A handler that would hide the error with which READ ONLY stops a write. */
const CATCHES_READ_ONLY = /\b(when|or)\s+(others|read_only_sql_transaction)\b/i;

const WRITES = /\b((insert|merge)\s+into|delete\s+from|update\s[^;]*\sset|execute)\b/i;

const CLOCK = /\b(current_(timestamp|time|date)|localtime(stamp)?)\b|'now'/i;

/** A function is wanted by name, or by OID. */
const OVERLOADS = `
  SELECT wanted.at, p.proname, p.provolatile, p.xmin,
    CASE WHEN l.lanname NOT IN ('c', 'internal') AND n.nspname <> 'pg_catalog' THEN pg_get_functiondef(p.oid) END,
    l.lanpltrusted,
    CASE WHEN NOT $3 AND (n.nspname <> 'pg_catalog' OR p.prorettype = 'trigger'::regtype) THEN ${DEFINITION} END
  FROM unnest($1::text[], $2::name[], $4::oid[]) WITH ORDINALITY wanted(schema, name, id, at)
  JOIN pg_proc p ON p.proname = coalesce((SELECT proname FROM pg_proc WHERE oid = wanted.id), wanted.name)
  JOIN pg_namespace n ON n.oid = p.pronamespace
  JOIN pg_language l ON l.oid = p.prolang
  WHERE $3 OR coalesce(p.oid = wanted.id, n.nspname = wanted.schema, pg_function_is_visible(p.oid))`;

interface Overload {
  readonly behaviour: Behaviour;
  readonly stamp: string;
  readonly source: string | null;
  readonly definition: Definition | undefined;
}

export function functionName({ funcname }: FuncCall): string {
  return namesOf(funcname).slice(-2).join('.');
}

/**
 * Classifies functions, given by name or by OID, by the least harmless of their overloads. A name that no function
 * has is left out.
 */
export async function loadRoutines(
  connection: Connection,
  names: readonly string[],
): Promise<Map<string, Routine>> {
  const found = await findOverloads(connection, names, false);
  const routines = await Promise.all(
    names.flatMap((name, at) =>
      found[at]!.length === 0
        ? []
        : classify(connection, name, found[at]!).then((routine) => [name, routine] as const),
    ),
  );
  return new Map(routines);
}

async function classify(
  connection: Connection,
  name: string,
  overloads: readonly Overload[],
): Promise<Routine> {
  const own = overloads.filter(({ source }) => source !== null);
  const definitions = overloads.flatMap(({ definition }) => definition ?? []);
  const declared = BEHAVIOURS[Math.max(...overloads.map(({ behaviour }) => BEHAVIOURS.indexOf(behaviour)))]!;
  const reached = await withCallees(connection, own, new Set());
  const reaches = (...behaviours: Behaviour[]): boolean =>
    reached.some(({ behaviour }) => behaviours.includes(behaviour));
  const source = reached.map((overload) => overload.source ?? '').join('\n');
  const sets = settingsChangedIn(source);
  const notifies = NOTIFIES.test(own.length > 0 ? source : name);
  const mayWrite = notifies || WRITES.test(source);
  // Where a preview follows the body, each statement in it is checked by itself.
  const isFollowed =
    (mayWrite || reaches('nextval')) && declared === 'user volatile' && definitions.every(isFollowable);
  const hidesWrite = mayWrite && declared === 'user volatile' && CATCHES_READ_ONLY.test(source);
  const escapes =
    !sets ||
    (!isFollowed && (notifies || hidesWrite || ESCAPES_READ_ONLY.test(source) || reaches('refused')));
  const mentionsClock = CLOCK.test(source) || reaches('clock');
  return {
    behaviour: escapes ? 'refused' : declared,
    stamp: own.length > 0 ? own.map(({ stamp }) => stamp).join() : null,
    sets: sets ?? [],
    mentionsClock,
    varies: mentionsClock || reaches('random', 'nextval'),
    mayWrite,
    isFollowed,
    words: new Set(
      source
        .toLowerCase()
        .replaceAll(/\$\w*\$/g, ' ')
        .match(/[\p{L}\w$]+/gu),
    ),
    definitions,
  };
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
    arrayOf(names.map((name) => (!anySchema && /^\d+$/.test(name) ? name : null))),
  ]);
  return names.map((_name, index) =>
    rows
      .filter(([at]) => Number(at) === index + 1)
      .map(([, name, volatility, stamp, source = null, trusted, definition]) => ({
        behaviour: source === null ? builtIn(name!, volatility!) : userDefined(volatility!, trusted === 't'),
        stamp: stamp!,
        source,
        definition: definition ? (JSON.parse(definition) as Definition) : undefined,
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
 * What function bodies change with `set_config` or, of the app's own settings, with `SET LOCAL`. Undefined if a call
 * computes the setting's name. A call counts as local only if its last argument is a literal `true`.
 */
function settingsChangedIn(source: string): SettingChange[] | undefined {
  const calls = source.split(/\bset_config"?\s*\(/i).slice(1);
  const changes = calls.flatMap((call) => {
    const [, name, rest = ''] = /^\s*'([\w.]+)'\s*,([^;]*)/.exec(call) ?? [];
    return name ? [{ name, local: /,\s*true\s*\)/i.test(rest) && !/\bfalse\b/i.test(rest) }] : [];
  });
  const locals = [...source.matchAll(/\bset\s+local\s+"?(\w+\.[\w.]+)/gi)].map(([, name]) => ({
    name: name!,
    local: true,
  }));
  return changes.length === calls.length ? [...changes, ...locals] : undefined;
}
