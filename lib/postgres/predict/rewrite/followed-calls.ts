import type { FuncCall, RangeFunction } from 'libpg-query';
import { unsupported } from '../../../plan/issue.js';
import type { Catalog } from '../../catalog/catalog.js';
import { isFollowable, overloadFor, type Definition } from '../../catalog/definition.js';
import { functionName } from '../../catalog/functions.js';
import { isWritingCall, usesClockOrChance } from '../../catalog/volatility.js';
import { parseExpression, type Statement } from '../../syntax/statement.js';
import type { Span, Tokens } from '../../syntax/tokens.js';
import { collect, namesOf, unwrap } from '../../syntax/tree.js';
import { quote } from '../../wire/sql.js';
import type { Prediction } from '../prediction.js';
import type { SelectBuilder } from './select-builder.js';

const NOTIFY: Pick<Definition, 'parameters' | 'isVariadic' | 'returnType' | 'returnsSet'> = {
  parameters: ['channel', 'payload'].map((name) => ({
    name,
    type: 'text',
    isInput: true,
    isOutput: false,
    default: null,
  })),
  isVariadic: false,
  returnType: 'void',
  returnsSet: false,
};

/** Whether the server cannot be left to make a call: it may write, or it reads a table that the run has changed. */
export function mustFollow({ catalog, overlay }: Prediction, call: FuncCall): boolean {
  if (isWritingCall(catalog, call)) return true;
  const routine = catalog.routine(call);
  if (!routine?.behaviour.startsWith('user') || call.agg_star || call.over) return false;
  const definition = overloadFor(routine.definitions, call);
  const namesChangedTable = overlay.tables.some(({ relation }) => routine.words.has(relation.toLowerCase()));
  return namesChangedTable && definition !== undefined && isFollowable(definition);
}

/** SQL to stand in place of a call that is followed. `render` gives the text of its arguments. */
export function followedCall(
  query: SelectBuilder,
  { tokens, node }: Statement,
  call: FuncCall,
  render: (span: Span) => string,
): string {
  const { catalog } = query.prediction;
  const { definitions } = catalog.routine(call)!;
  const definition = overloadFor(definitions, call);
  if (!definition && definitions.length > 0)
    throw unsupported(
      `A call to ${functionName(call)}(), which writes and has several overloads,`,
      'Give each its own name.',
    );
  const { parameters, returnType, returnsSet } = definition ?? NOTIFY;

  const { inputs, unknownArguments } = argumentsOf(catalog, tokens, call, definition ?? NOTIFY, render);
  const rows = query.call({ node: call, definition, unknownArguments }, inputs);

  const outputs = parameters.filter(({ isOutput }) => isOutput);
  // A function that returns void gives an empty value, or null if it is written in SQL.
  const value = (row: string, type: string, at = 0): string =>
    type === 'void' && definition?.language !== 'sql'
      ? `coalesce(${row} ->> 0, '')::void`
      : `(${row} ->> ${at})::${type}`;
  const columns = outputs.map(
    ({ name, type }, at) => `${value('"#row"', type, at)} AS ${quote(name || `column${at + 1}`)}`,
  );
  const elements = `pg_catalog.jsonb_array_elements(${rows})`;
  const source = collect(node, 'RangeFunction').find((range) => callIn(range) === call);
  if (!source && outputs.length > 1) {
    if (returnsSet) throw unsupported(`A call to ${functionName(call)}() outside FROM`, 'Select from it.');
    return `(SELECT "#result" FROM (SELECT ${columns.join(', ')} FROM ${elements} AS "#row") AS "#result")`;
  }
  if (!source) return `(${value(returnsSet ? elements : `${rows} -> 0`, returnType)})`;

  const name = quote(source.alias?.aliasname ?? namesOf(call.funcname).at(-1));
  const whole = definition?.returnsRow
    ? `(${value('"#row"', returnType)}).*`
    : `${value('"#row"', returnType)} AS ${name}`;
  const select = `(SELECT ${outputs.length > 0 && !definition?.returnsRow ? columns.join(', ') : whole} FROM ${elements} AS "#row")`;
  return `${source.lateral ? '' : 'LATERAL '}${select}${source.alias ? '' : ` AS ${name}`}`;
}

/** SQL for each input of a function, from a call's arguments and the defaults. */
export function argumentsOf(
  catalog: Catalog,
  tokens: Tokens,
  call: FuncCall,
  { parameters, isVariadic }: Pick<Definition, 'parameters' | 'isVariadic'>,
  render: (span: Span) => string,
): { inputs: string[]; unknownArguments: number[] } {
  const [start] = tokens.call(call.location);
  const spans = tokens.split(tokens.inside(tokens.afterName(start)));
  const given = (call.args ?? []).map((argument, at) => ({
    argument,
    name: unwrap(argument, 'NamedArgExpr')?.name,
    span: spans[at]!,
  }));
  const inputs = parameters
    .filter(({ isInput }) => isInput)
    .map(({ name, type, default: fallback }, at, { length }) => {
      const passed = given.find((item, place) =>
        item.name === undefined ? place === at : item.name === name,
      );
      if (!passed)
        return {
          sql: `(${fallback})::${type}`,
          varies: isUnknownArgument(catalog, parseExpression(fallback!).node),
        };
      if (isVariadic && !call.func_variadic && at === length - 1) {
        const sql = `ARRAY[${spans.slice(at).map(render).join(', ')}]::${type}`;
        return { sql, varies: isUnknownArgument(catalog, call.args!.slice(at)) };
      }
      const [first, end] = passed.span;
      const text = render([first + (tokens.is(first, 'variadic') ? 1 : 0) + (passed.name ? 2 : 0), end]);
      return { sql: `(${text})::${type}`, varies: isUnknownArgument(catalog, passed.argument) };
    });
  return {
    inputs: inputs.map(({ sql }) => sql),
    unknownArguments: inputs.flatMap(({ varies }, at) => (varies ? at : [])),
  };
}

/** The result of another followed call counts as known here, so that a change in it is noticed. */
function isUnknownArgument(catalog: Catalog, tree: unknown): boolean {
  return (
    usesClockOrChance(catalog, tree) ||
    collect(tree, 'FuncCall').some(
      (call) =>
        !isWritingCall(catalog, call) &&
        catalog.routine(call)?.behaviour === 'user volatile' &&
        catalog.routine(call)!.varies,
    )
  );
}

function callIn({ functions }: RangeFunction): FuncCall | undefined {
  return unwrap(unwrap(functions?.[0], 'List')?.items?.[0], 'FuncCall');
}
