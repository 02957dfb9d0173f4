import type { FuncCall } from 'libpg-query';
import { entryOf } from '../../plan/multimap.js';
import { parsePlpgsql } from '../syntax/plpgsql/parser.js';
import type { Program } from '../syntax/plpgsql/program.js';
import { parseSqlBody } from '../syntax/plpgsql/sql-body.js';
import { typeName } from './types.js';

export interface Parameter {
  /** Empty if it has none. */
  readonly name: string;
  readonly type: string;
  readonly isInput: boolean;
  readonly isOutput: boolean;
  readonly default: string | null;
}

/** One overload of a function, as it was created. */
export interface Definition {
  readonly name: string;
  readonly language: string;
  /** Its body, or for a function in C the symbol's name. */
  readonly source: string;
  readonly parameters: readonly Parameter[];
  readonly returnType: string;
  readonly returnsSet: boolean;
  /** Its result is of a named composite type. */
  readonly returnsRow: boolean;
  readonly strict: boolean;
  /** Its last input takes any number of arguments. */
  readonly isVariadic: boolean;
  /** No parameter is polymorphic. */
  readonly hasFixedTypes: boolean;
  /** Its owner, if it is `SECURITY DEFINER` and that is another role than the present one. */
  readonly runsAs: string | null;
  /** Its `SET` clauses. */
  readonly settings: Readonly<Record<string, string>>;
}

/** SQL for the `Definition` of the row `p` of `pg_proc`, whose language is `l`. */
export const DEFINITION = `json_build_object(
  'name', p.proname, 'language', l.lanname, 'source', coalesce(pg_get_function_sqlbody(p.oid), p.prosrc),
  'parameters', ARRAY(
    SELECT json_build_object('name', coalesce(p.proargnames[at], ''), 'type', ${typeName('type')},
      'isInput', coalesce(p.proargmodes[at] IN ('i', 'b', 'v'), true),
      'isOutput', coalesce(p.proargmodes[at] IN ('o', 'b', 't'), false),
      'default', pg_get_function_arg_default(p.oid, at::int))
    FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[])) WITH ORDINALITY AS parameter(type, at) ORDER BY at),
  'returnType', ${typeName('p.prorettype')}, 'returnsSet', p.proretset, 'strict', p.proisstrict,
  'returnsRow', (SELECT typtype = 'c' FROM pg_type WHERE oid = p.prorettype),
  'isVariadic', p.provariadic <> 0,
  'hasFixedTypes', NOT EXISTS (SELECT FROM pg_type WHERE oid = ANY (p.proargtypes::oid[]) AND typtype = 'p'),
  'runsAs', CASE WHEN p.prosecdef THEN nullif(pg_get_userbyid(p.proowner), current_user) END,
  'settings', (SELECT coalesce(json_object_agg(option_name, option_value), '{}') FROM pg_options_to_table(p.proconfig)))`;

const programs = new WeakMap<Definition, Program>();

/** Undefined for a language other than PL/pgSQL and SQL. */
export function programOf(definition: Definition): Program | undefined {
  const { language, source, returnType } = definition;
  if (language !== 'plpgsql' && language !== 'sql') return undefined;
  return entryOf(programs, definition, () =>
    language === 'sql' ? parseSqlBody(source, { returnsVoid: returnType === 'void' }) : parsePlpgsql(source),
  );
}

/** Whether a preview can follow every call of this function, whichever way its body goes. */
export function isFollowable(definition: Definition): boolean {
  const { hasFixedTypes, returnType, parameters } = definition;
  const hasKnownResult = returnType !== 'record' || parameters.some(({ isOutput }) => isOutput);
  return hasFixedTypes && hasKnownResult && programOf(definition)?.isComplete === true;
}

/** The overload that a call means, if its number of arguments settles that. */
export function overloadFor(
  definitions: readonly Definition[],
  { args = [] }: FuncCall,
): Definition | undefined {
  const fitting = definitions.filter(({ parameters, isVariadic }) => {
    const inputs = parameters.filter(({ isInput }) => isInput);
    return (
      (isVariadic || args.length <= inputs.length) &&
      args.length >= inputs.filter((input) => !input.default).length
    );
  });
  return fitting.length === 1 ? fitting[0] : undefined;
}
