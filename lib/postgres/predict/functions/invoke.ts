import type { Row } from '../../../plan/table.js';
import { programOf, type Definition } from '../../catalog/definition.js';
import { isHarmless, withSettings } from '../../session/settings.js';
import { constantOf } from '../../syntax/tree.js';
import { databaseError } from '../../wire/errors.js';
import { parseRows } from '../../wire/sql.js';
import type { Prediction } from '../prediction.js';
import type { CallSite } from '../rewrite/call-log.js';
import { assign, assignInto } from './assignment.js';
import { CannotFollow, Interpreter, type Results } from './interpreter.js';
import { Scope, Variable, type Environment, type Lanes, type Values } from './variables.js';

/** PostgreSQL's own limit is the size of its stack, which allows a few hundred. */
const MAX_DEPTH = 100;

/** Runs a function's body under its own settings. Returns the lanes that reach its end without a `RETURN`. */
export async function invoke(
  environment: Omit<Environment, 'prefersColumns'>,
  definition: Definition,
  results: Results,
  lanes: Lanes,
): Promise<Lanes> {
  const { name, language, runsAs } = definition;
  const { connection, catalog, origin } = environment.prediction;
  const program = programOf(definition);
  if (!program)
    throw new CannotFollow(`${name}()`, `It is written in ${language === 'internal' ? 'c' : language}.`);
  if (origin.depth === MAX_DEPTH)
    throw new CannotFollow(`${name}()`, `It is nested ${MAX_DEPTH} calls deep.`);
  const settings = Object.fromEntries(
    Object.entries(definition.settings).map(([setting, value]) => [setting.toLowerCase(), value]),
  );
  const refused = Object.keys(settings).find((setting) => !isHarmless(setting));
  if (refused) throw new CannotFollow(`${name}()`, `It sets ${refused}.`);

  const inside = {
    ...origin,
    depth: origin.depth + 1,
    settings: { ...origin.settings, ...settings },
    runsAs: runsAs ?? origin.runsAs,
  };
  const prediction = { ...environment.prediction, origin: inside };
  const run = (): Promise<Lanes> =>
    new Interpreter(name, results).run(
      { ...environment, prediction, prefersColumns: program.prefersColumns },
      program,
      lanes,
    );
  if (Object.keys(settings).length === 0) return run();
  const outerPath = catalog.searchPath;
  catalog.searchPath = settings.search_path ?? outerPath;
  return withSettings(connection, settings, run).finally(() => (catalog.searchPath = outerPath));
}

/** Follows one call from a query. Each row of the result has a cell for each output, or one for the whole value. */
export async function callFunction(
  prediction: Prediction,
  site: CallSite,
  args: Row,
): Promise<readonly Row[]> {
  const { definition, unknownArguments } = site;
  if (!definition) return notify(prediction, site, args);
  const { catalog } = prediction;
  const { name, parameters, returnType, returnsSet, strict } = definition;
  if (strict && args.includes(null)) return returnsSet ? [] : [[]];

  const scope = new Scope(name);
  const variables = await Promise.all(parameters.map(({ type }) => Variable.ofType(catalog, type)));
  const inputs = variables.filter((_variable, at) => parameters[at]!.isInput);
  const outputs = variables.filter((_variable, at) => parameters[at]!.isOutput);
  // SQL functions number only their inputs, and cannot name their outputs.
  const numbered = definition.language === 'sql' ? inputs : variables;
  for (const [at, variable] of numbered.entries()) {
    scope.variables.set(`$${at + 1}`, variable).set(parameters[variables.indexOf(variable)]!.name, variable);
  }
  for (const [at, variable] of inputs.entries()) {
    const cell = args[at] ?? null;
    const row = variable.kind === 'scalar' ? [cell] : cell === null ? null : parseRows(cell)[0]!;
    variable.set(0, row, unknownArguments.includes(at) ? [...variable.fields.keys()] : undefined);
  }

  const result =
    outputs.length > 0 || returnType === 'void' ? undefined : await Variable.ofType(catalog, returnType);
  const returned = result ? [result] : outputs;
  const rows: Row[] = [];
  const next = (): void => void rows.push(returned.map((variable) => variable.text(0)));
  // A query's rows are converted as an assignment would, and leave the output variables as they are.
  const takeRows = async (values: Values): Promise<void> => {
    const places = returned.map((variable) => ({ variable: variable.blank() }));
    const isWhole = values.fields.length === 1 && values.fields[0]!.baseType === returned[0]!.rowType;
    const lanes = [...values.rows.keys()];
    await (isWhole
      ? assign(prediction, places[0]!, values, lanes)
      : assignInto(prediction, places, values, lanes));
    for (const lane of lanes) rows.push(places.map(({ variable }) => variable.text(lane)));
  };
  const environment = { prediction, scope, transitionTables: new Map() };
  const unreturned = await invoke(environment, definition, { variable: result, next, rows: takeRows }, [0]);
  if (returnsSet) return rows;
  if (definition.language === 'plpgsql' && result && unreturned.length > 0)
    throw databaseError('2F005', 'control reached end of function without RETURN');
  if (rows.length === 0) next();
  return rows.slice(0, 1);
}

const MAX_PAYLOAD = 7999;

function notify({ journal }: Prediction, { node }: CallSite, [channel, payload]: Row): Row[] {
  if (!channel) throw databaseError('22023', 'channel name cannot be empty');
  if (Buffer.byteLength(payload ?? '') > MAX_PAYLOAD) throw databaseError('22023', 'payload string too long');
  journal.notifications.push({
    channel,
    payload: payload ?? '',
    isNamed: constantOf(node.args?.[0], []) !== undefined,
  });
  return [[]];
}
