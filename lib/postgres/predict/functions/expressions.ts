import { unsupported } from '../../../plan/issue.js';
import type { Row } from '../../../plan/table.js';
import { Cursor } from '../../syntax/plpgsql/cursor.js';
import type { Declaration, Query, Target } from '../../syntax/plpgsql/program.js';
import { parseExpression } from '../../syntax/statement.js';
import { databaseError } from '../../wire/errors.js';
import { quote } from '../../wire/sql.js';
import { OrderMatters } from '../bulk.js';
import { assign, assignInto, copy } from './assignment.js';
import { noOutcome, runSql, type Outcome } from './run-sql.js';
import { Scope, Variable, type Environment, type Lanes, type Place, type Values } from './variables.js';

const BARE_NAME = /^[a-z_]\w*$/i;

/** An expression's value in each lane. */
export async function evaluate(environment: Environment, expression: string, lanes: Lanes): Promise<Values> {
  const outcome = await runSql(environment, `SELECT ${expression}`, lanes);
  if (outcome.rows.some(({ length }) => length > 1))
    throw databaseError('21000', 'query returned more than one row');
  return turnOf(
    environment,
    outcome,
    outcome.rows.map(([row]) => row ?? null),
  );
}

/** Some of a query's rows, one for each lane, with their types. */
export async function turnOf(
  { prediction }: Environment,
  { fields, unknown }: Outcome,
  rows: readonly (Row | null)[],
): Promise<Values> {
  return { fields: await prediction.catalog.types.of(fields), rows, unknown };
}

/** Divides lanes into those in which a condition holds, and the rest. */
export async function divide(
  environment: Environment,
  condition: string,
  lanes: Lanes,
): Promise<[Lanes, Lanes]> {
  const { rows } = await runSql(environment, `SELECT ${condition}`, lanes);
  const holds = (at: number): boolean => /^(t|true|1|y|yes|on)$/i.test(rows[at]![0]?.[0] ?? '');
  return [lanes.filter((_lane, at) => holds(at)), lanes.filter((_lane, at) => !holds(at))];
}

/** `place := expression`. A whole row is copied without asking the server. */
export async function evaluateInto(
  environment: Environment,
  place: Place,
  expression: string,
  lanes: Lanes,
): Promise<void> {
  const { variable, field } = place;
  if (field === undefined && BARE_NAME.test(expression)) {
    const name = expression.toLowerCase();
    if (name === 'null') return lanes.forEach((lane) => variable.set(lane, null));
    const source = environment.scope.find([name])?.variable;
    if (source && copy(source, variable, lanes)) return;
  }
  // `ROW(a, b)` is taken as its parts, so that one that is unknown does not make the others so.
  const parts = field === undefined && variable.kind === 'row' ? partsOfRow(expression) : undefined;
  const values = await evaluate(environment, parts ?? expression, lanes);
  return parts
    ? assignInto(environment.prediction, [place], values, lanes)
    : assign(environment.prediction, place, values, lanes);
}

function partsOfRow(expression: string): string | undefined {
  const { tokens } = parseExpression(expression);
  return tokens.is(1, 'row') && tokens.after(2) === tokens.all[1]
    ? tokens.render(tokens.inside(2))
    : undefined;
}

export function placeOf({ scope }: Environment, target: Target): Place {
  const place = scope.find(target);
  if (!place) throw unsupported(`An assignment to ${target.join('.')}`);
  return place;
}

export async function declare(
  environment: Environment,
  declaration: Declaration,
  lanes: Lanes,
  { variables }: Scope = environment.scope,
): Promise<void> {
  if ('aliasFor' in declaration)
    return void variables.set(declaration.name, placeOf(environment, [declaration.aliasFor]).variable);
  if ('value' in declaration)
    return void variables.set(declaration.name, await parameterOf(environment, declaration.value, lanes));
  const variable = await variableOf(environment, declaration.type);
  if (declaration.notNull) variable.notNullAs = declaration.name;
  if (declaration.initial) await evaluateInto(environment, { variable }, declaration.initial, lanes);
  variables.set(declaration.name, variable);
}

async function variableOf({ prediction: { catalog }, scope }: Environment, type: string): Promise<Variable> {
  const [, name, suffix] = /^(.*?)\s*%\s*(type|rowtype)$/is.exec(type) ?? [];
  if (!name || suffix!.toLowerCase() === 'rowtype') return Variable.ofType(catalog, name ?? type);
  const names = new Cursor(name).dottedName();
  const like = scope.find(names);
  if (like)
    return like.field === undefined
      ? like.variable.blank()
      : Variable.scalar(like.variable.fields[like.field]!);
  const fields = await catalog.types.fieldsOf(quote(...names.slice(0, -1)));
  return Variable.scalar(fields!.find((field) => field.name === names.at(-1))!);
}

/** Runs SQL as it is written, or for `EXECUTE` the SQL that an expression gives. */
export async function runQuery(environment: Environment, query: Query, lanes: Lanes): Promise<Outcome> {
  if ('text' in query) {
    const scope = new Scope(undefined, environment.scope);
    for (const parameter of query.parameters ?? []) await declare(environment, parameter, lanes, scope);
    return runSql({ ...environment, scope }, query.text, lanes);
  }
  const commands = new Set(
    (await evaluate(environment, query.command, lanes)).rows.map((row) => row?.[0] ?? null),
  );
  const [command] = commands;
  if (commands.size > 1) throw new OrderMatters();
  if (typeof command !== 'string') throw databaseError('22004', 'query string argument of EXECUTE is null');

  // The command sees its parameters, and none of the function's variables.
  const scope = new Scope();
  for (const [at, expression] of query.using.entries())
    scope.variables.set(`$${at + 1}`, await parameterOf(environment, expression, lanes));
  let outcome = noOutcome(lanes);
  for (const text of statementsIn(command))
    outcome = await runSql({ ...environment, scope, prefersColumns: false }, text, lanes);
  return outcome;
}

function statementsIn(command: string): string[] {
  if (!command.includes(';')) return [command];
  const cursor = new Cursor(command);
  return cursor.list(() => cursor.until(), ';').filter(Boolean);
}

async function parameterOf(environment: Environment, expression: string, lanes: Lanes): Promise<Variable> {
  const named = BARE_NAME.test(expression) ? environment.scope.find([expression.toLowerCase()]) : undefined;
  if (named) return named.variable;
  const values = await evaluate(environment, expression, lanes);
  const [field] = values.fields;
  const fields =
    field!.baseType === 'record'
      ? undefined
      : await environment.prediction.catalog.types.fieldsOf(field!.baseType);
  const variable = fields ? new Variable('row', fields, field!.baseType) : Variable.scalar(field!);
  await assign(environment.prediction, { variable }, values, lanes);
  return variable;
}
