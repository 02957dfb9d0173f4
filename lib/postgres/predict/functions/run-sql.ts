import { unsupported } from '../../../plan/issue.js';
import { entryOf } from '../../../plan/multimap.js';
import { forEachInSteps, paced } from '../../../plan/pacing.js';
import type { Cell, Row } from '../../../plan/table.js';
import { callsAny, usesClockOrChance } from '../../catalog/volatility.js';
import { checkStatement } from '../../session/check-statement.js';
import type { CheckedStatement, ReadResult } from '../../session/run.js';
import { changesMadeBy, setLocalAsCall } from '../../session/settings.js';
import { clausesOf, isWrite, writeNode, writtenNames } from '../../syntax/clauses.js';
import { notifyAsCall, parse, unsupportedKind, type Statement } from '../../syntax/statement.js';
import { collect, unwrap } from '../../syntax/tree.js';
import type { Field } from '../../wire/pipeline.js';
import { accessName, OrderMatters } from '../bulk.js';
import type { Overlay } from '../overlay.js';
import type { Prediction } from '../prediction.js';
import { Binding, LANE } from './binding.js';
import type { Environment, Lanes } from './variables.js';

/** What a statement gave in each lane, in the order of the lanes. */
export interface Outcome {
  readonly fields: readonly Field[];
  readonly rows: readonly (readonly Row[])[];
  readonly counts: readonly number[];
  readonly isWrite?: boolean;
  /** The fields that only execution decides. */
  readonly unknown: readonly number[];
}

/** A query logs its calls in one growing text, so no more lanes than this share a query that has any. */
const LANES_WITH_CALLS = 500;

/** Runs one of a function's statements in each of these lanes, in as few queries as give the same. */
export async function runSql(environment: Environment, text: string, lanes: Lanes): Promise<Outcome> {
  const statement = setLocalAsCall(notifyAsCall(parse(text)));
  if (statement.type === 'LockStmt') return lockTables(environment.prediction, statement, lanes);
  if (!isWrite(statement) && statement.type !== 'SelectStmt') throw unsupportedKind(statement);
  if (environment.prefersColumns) {
    const names = statement.references.relations.map(({ name }) => name);
    await environment.prediction.catalog.resolve([...names, ...writtenNames(statement)]);
  }
  const binding = new Binding(environment, statement, lanes);
  const run = (): Promise<Outcome> => (isWrite(statement) ? write : read)(environment, binding, lanes);
  const outcome = await (environment.prediction.bulk?.inStatement(run) ?? run());
  const { derived } = environment.prediction.provisional;
  // What is computed from a derived value is derived too.
  if (derived.size > 0 && binding.usesAny(derived))
    for (const row of outcome.rows.flat())
      for (const at of outcome.unknown) if (row[at]) derived.add(row[at]);
  return outcome;
}

/** A preview takes no lock. It is logged, so that an execution takes it ahead of the handler. */
async function lockTables(prediction: Prediction, statement: Statement, lanes: Lanes): Promise<Outcome> {
  const { catalog, nested, origin, writableTables } = prediction;
  await catalog.resolveStatement(statement);
  for (const { name } of statement.references.relations) writableTables.add(catalog.relation(name)?.oid ?? 0);
  // The app's own role may not be allowed a lock that the function's owner takes.
  if (!origin.runsAs)
    nested.push({
      call: { statement, values: [], parts: [statement] },
      settings: origin.settings,
      locks: true,
    });
  return noOutcome(lanes);
}

export function noOutcome(lanes: Lanes): Outcome {
  return { fields: [], rows: lanes.map(() => []), counts: lanes.map(() => 0), unknown: [] };
}

async function read(environment: Environment, binding: Binding, lanes: Lanes): Promise<Outcome> {
  const { prediction } = environment;
  const { catalog } = prediction;
  const alone = await check(prediction, binding.render(), binding.values);
  if (prediction.bulk && callsAny(catalog, alone.parts, 'setting')) throw new OrderMatters();
  const isSameInAll =
    lanes.length === 1 ||
    !(binding.differsByLane || callsAny(catalog, alone.parts, 'random', 'nextval', 'user volatile'));
  if (isSameInAll) return inEachLane(prediction, alone, await query(prediction, alone), lanes);

  if (lanes.length > LANES_WITH_CALLS && callsAny(catalog, alone.parts, 'user volatile', 'user stable')) {
    const parts: Outcome[] = [];
    for (let from = 0; from < lanes.length; from += LANES_WITH_CALLS)
      parts.push(
        await runSql(environment, binding.statement.text, lanes.slice(from, from + LANES_WITH_CALLS)),
      );
    const [rows, counts] = [parts.flatMap((part) => part.rows), parts.flatMap((part) => part.counts)];
    return { fields: parts[0]!.fields, rows, counts, unknown: parts.flatMap(({ unknown }) => unknown) };
  }
  // The offset names the lane, so that the query is run anew for each, even if nothing else in it differs.
  const text = `SELECT "#query".*, ${LANE} FROM ${binding.lanesSource},
    LATERAL (SELECT * FROM (${alone.statement.text}) AS "#query" OFFSET ${LANE} * 0) AS "#query"`;
  const result = await query(prediction, await check(prediction, text, binding.values));
  const rows = lanes.map((): Row[] => []);
  await paced(forEachInSteps(result.rows, (row) => rows[Number(row.at(-1)) - 1]!.push(row.slice(0, -1))));
  const fields = result.fields.slice(0, -1);
  return {
    fields,
    rows,
    counts: rows.map(({ length }) => length),
    unknown: [...unknownIn(prediction, alone, fields), ...(result.derived ?? [])],
  };
}

async function write(environment: Environment, binding: Binding, lanes: Lanes): Promise<Outcome> {
  const { prediction } = environment;
  const { bulk, catalog, engine, nested, origin } = prediction;
  const text = bulk ? appendForLanes(binding) : binding.render();
  const call = await check(prediction, text, binding.values, ...writtenNames(binding.statement));
  const table = catalog.relation(writtenNames(call.statement)[0]!)?.table;
  if (bulk && !table) throw new OrderMatters();
  if (table && !(await catalog.isReadable(table)))
    throw unsupported(`A write to ${table.name}, which the app's role may not read,`);
  if (bulk && table) {
    if (table.triggers.length > 0) throw new OrderMatters();
    await catalog.resolve(table.outgoing.map(({ parent }) => parent));
    bulk.note('append', [accessName(prediction, table)]);
    bulk.note(
      'read',
      table.outgoing.map(({ parent }) => accessName(prediction, catalog.table(parent))),
    );
  }
  const written = await engine.write(prediction, call);
  nested.push({ call, written, settings: origin.settings });
  return {
    ...inEachLane(prediction, call, bulk ? { ...written, rowCount: 1 } : written, lanes),
    isWrite: call.statement.type !== 'SelectStmt',
  };
}

/** An `INSERT` of one row, as one that inserts each lane's. No other write can be made for many lanes at once. */
function appendForLanes(binding: Binding): string {
  const { statement, lanesSource } = binding;
  const { selectStmt, onConflictClause, returningClause, withClause } = writeNode(statement);
  if (!selectStmt || onConflictClause || returningClause || withClause) throw new OrderMatters();
  const { source } = clausesOf(statement);
  if (!Array.isArray(source)) {
    const clauses = Object.keys(unwrap(source.node, 'SelectStmt')!);
    if (!clauses.every((clause) => ['targetList', 'limitOption', 'op'].includes(clause)))
      throw new OrderMatters();
    return `${binding.render()} FROM ${lanesSource}`;
  }
  const [row, ...others] = source;
  if (others.length > 0 || row!.some(({ node }) => 'SetToDefault' in node)) throw new OrderMatters();
  // The row begins two tokens after `VALUES`.
  const [start, end] = [row![0]!.span[0], row!.at(-1)!.span[1]];
  return `${binding.render([0, start - 2])} SELECT ${binding.render([start, end])} FROM ${lanesSource}`;
}

async function check(
  prediction: Prediction,
  text: string,
  values: readonly Cell[],
  ...written: string[]
): Promise<CheckedStatement> {
  const { catalog, bulk, origin } = prediction;
  const statement = parse(text);
  const call = { statement, values, parts: await checkStatement(prediction, statement, ...written) };
  const changes = changesMadeBy(prediction, call);
  if (origin.triggerDepth > 0)
    await prediction.triggerSettings.beforeChanging(prediction.connection, changes);
  const names = call.parts.flatMap(({ references }) => references.relations.map(({ name }) => name));
  if (origin.runsAs && [...names, ...written].some((name) => catalog.relation(name)?.rowSecurity))
    throw unsupported(`Row security for ${origin.runsAs}, as whom the function runs,`);
  if (
    origin.runsAs &&
    collect(statement.node, 'SQLValueFunction').some(({ op }) => /^SVFOP_(CURRENT_)?(USER|ROLE)$/.test(op!))
  )
    throw unsupported('current_user in a SECURITY DEFINER function');
  bulk?.note(
    'read',
    names
      .flatMap((name) => catalog.relation(name)?.table ?? [])
      .map((table) => accessName(prediction, table)),
  );
  for (const { references } of bulk ? call.parts : [])
    for (const routine of references.calls.map((called) => catalog.routine(called)))
      if (routine && !routine.isFollowed) bulk!.note('read', routine.words);
  return call;
}

/** The results of queries that use only their parameters, such as `TG_OP = 'INSERT'`, which rows ask over and over. */
const constants = new WeakMap<Overlay, Map<string, ReadResult>>();
const MAX_CONSTANTS = 1000;

async function query(prediction: Prediction, call: CheckedStatement): Promise<ReadResult> {
  const { relations, calls } = call.statement.references;
  const known = entryOf(constants, prediction.overlay, () => new Map());
  const isShort = call.values.every((value) => (value?.length ?? 0) < 100);
  const key =
    relations.length + calls.length === 0 &&
    isShort &&
    !prediction.likely.inUse &&
    JSON.stringify([call.statement.text, call.values]);
  if (key && known.has(key)) return known.get(key)!;
  const result = await prediction.engine.read(prediction, call);
  if (!key) prediction.nested.push({ call, read: result, settings: prediction.origin.settings });
  else if (known.size < MAX_CONSTANTS) known.set(key, result);
  return result;
}

function inEachLane(
  prediction: Prediction,
  call: CheckedStatement,
  result: ReadResult,
  lanes: Lanes,
): Outcome {
  const { fields, rows, rowCount, derived = [] } = result;
  const unknown = [...unknownIn(prediction, call, fields), ...derived];
  return { fields, unknown, rows: lanes.map(() => rows), counts: lanes.map(() => rowCount ?? 0) };
}

function unknownIn(
  { catalog }: Prediction,
  { statement }: CheckedStatement,
  fields: readonly Field[],
): number[] {
  const varies = (tree: unknown): boolean =>
    usesClockOrChance(catalog, tree) ||
    collect(tree, 'FuncCall').some((call) => catalog.routine(call)?.stamp && catalog.routine(call)!.varies);
  if (statement.type !== 'SelectStmt') return [];
  const { targetList = [], ...rest } = unwrap(statement.node, 'SelectStmt')!;
  const isAllUnknown = varies(rest) || (targetList.length !== fields.length && varies(targetList));
  return [...fields.keys()].filter((at) => isAllUnknown || varies(targetList[at]));
}
