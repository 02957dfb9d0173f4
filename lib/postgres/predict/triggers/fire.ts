import type { RowChange } from '../../../plan/capture.js';
import { Blocker } from '../../../plan/issue.js';
import type { Cell, Row } from '../../../plan/table.js';
import { partitionRootOf } from '../../catalog/partitions.js';
import type { Table, Trigger } from '../../catalog/table.js';
import { databaseError } from '../../wire/errors.js';
import { arrayOf } from '../../wire/sql.js';
import { OrderMatters } from '../bulk.js';
import { partitionsOf } from '../constraints/routing.js';
import { divide } from '../functions/expressions.js';
import { invoke } from '../functions/invoke.js';
import { Scope, Variable, type Lanes, type TransitionTable } from '../functions/variables.js';
import { rowsAfter, rowsBefore, type Prediction } from '../prediction.js';
import { recoverable } from '../rewrite/recoverable.js';
import { isDeclared, unfollowed } from './declared.js';
import { functionOf, type Firing } from './definitions.js';

/** The rows that a statement has changed in one way in one table, as its triggers' transition tables show them. */
export interface Transition {
  readonly rows: RowChange[];
  /** A trigger has read them, so rows that cascades change from now on start new ones. */
  isClosed: boolean;
}

export interface TriggerEvent extends Firing {
  /** For a statement trigger, one row with nothing in it. */
  readonly rows: readonly RowChange[];
  readonly transition?: Transition | undefined;
  /** A foreign key made the change. Its `WHEN` is evaluated inside that key's own trigger, so one level deeper. */
  readonly isCascade?: boolean | undefined;
}

export const NO_ROW: readonly RowChange[] = [{ before: null, after: null }];

/** The rows of an event for which a trigger's `WHEN` holds, by their positions. */
export async function whenHolds(
  prediction: Prediction,
  trigger: Trigger,
  event: TriggerEvent,
): Promise<Lanes> {
  const lanes = [...event.rows.keys()];
  const { when } = trigger;
  if (when === undefined || isDeclared(prediction, trigger)) return lanes;
  const scope = scopeOf(trigger, event);
  const inner = event.isCascade ? insideTrigger(prediction) : prediction;
  const [holds] = await following(prediction, trigger, event, () =>
    divide({ prediction: inner, scope, prefersColumns: false, transitionTables: new Map() }, when, lanes),
  );
  return holds;
}

/** One level deeper, as `pg_trigger_depth()` counts. */
export function insideTrigger(outer: Prediction, cause = outer.origin.cause): Prediction {
  return { ...outer, origin: { ...outer.origin, cause, triggerDepth: outer.origin.triggerDepth + 1 } };
}

/**
 * Runs a trigger's function for these rows of an event. For a `BEFORE` row trigger, the variable that it returns holds
 * what the function returned in each lane.
 */
export async function fire(
  outer: Prediction,
  trigger: Trigger,
  event: TriggerEvent,
  lanes: Lanes,
): Promise<Variable | undefined> {
  if (lanes.length === 0 || isDeclared(outer, trigger)) return undefined;
  const { catalog } = outer;
  const cause = {
    type: 'trigger',
    name: trigger.name,
    from: partitionRootOf(catalog, event.table).name,
  } as const;
  const prediction = insideTrigger(outer, cause);
  const scope = scopeOf(trigger, event);
  const variable = trigger.before && trigger.perRow ? scope.variables.get('new') : undefined;
  const environment = { prediction, scope, transitionTables: transitionTablesOf(trigger, event) };
  const definition = await functionOf(catalog, trigger, event);
  const unreturned = await following(outer, trigger, event, () =>
    invoke(environment, definition, { variable }, lanes),
  );
  if (unreturned.length > 0)
    throw databaseError('2F005', 'control reached end of trigger procedure without RETURN');
  return variable;
}

async function following<T>(
  prediction: Prediction,
  trigger: Trigger,
  { table }: TriggerEvent,
  work: () => Promise<T>,
): Promise<T> {
  try {
    return await (prediction.bulk ? recoverable(prediction.connection, work) : work());
  } catch (error) {
    if (!(error instanceof Blocker) || error.code === 'limit_exceeded') throw error;
    // It may only be the form that a query takes for many rows that fails.
    throw prediction.bulk ? new OrderMatters() : unfollowed(prediction, table, trigger, error);
  }
}

function scopeOf(
  { name, on, before, perRow, arguments: args }: Trigger,
  { table, action, rows }: TriggerEvent,
): Scope {
  const scope = new Scope();
  const [oldRow, newRow] = ['old', 'new'].map((variableName) => {
    const variable = new Variable('row', table.columns, table.sql);
    scope.variables.set(variableName, variable);
    return variable;
  });
  rows.forEach((row, lane) => {
    oldRow!.set(lane, row.before);
    newRow!.set(lane, row.after, row.unknown);
  });
  const constants: [name: string, type: string, value: Cell][] = [
    ['tg_name', 'name', name],
    ['tg_when', 'text', before ? 'BEFORE' : 'AFTER'],
    ['tg_level', 'text', perRow ? 'ROW' : 'STATEMENT'],
    ['tg_op', 'text', action.toUpperCase()],
    ['tg_relid', 'oid', String(on.oid)],
    ['tg_relname', 'name', on.relation],
    ['tg_table_name', 'name', on.relation],
    ['tg_table_schema', 'name', on.schema],
    ['tg_nargs', 'integer', String(args.length)],
    ['tg_argv', 'text[]', args.length > 0 ? `[0:${args.length - 1}]=${arrayOf(args)}` : null],
  ];
  for (const [constant, type, value] of constants)
    scope.variables.set(constant, Variable.scalar(type, value));
  return scope;
}

function transitionTablesOf(
  { oldTable, newTable }: Trigger,
  { table, transition }: TriggerEvent,
): Map<string, TransitionTable> {
  const tables = new Map<string, TransitionTable>();
  if (oldTable) tables.set(oldTable, { table, rows: rowsBefore(transition!.rows) });
  if (newTable) tables.set(newTable, { table, rows: rowsAfter(transition!.rows) });
  if (tables.size > 0) transition!.isClosed = true;
  return tables;
}

/** A test of whether a row trigger is on the partition that holds one of these rows. */
export async function partitionTest(
  prediction: Prediction,
  table: Table,
  rows: readonly Row[],
): Promise<(trigger: Trigger, at: number) => boolean> {
  if (!table.partitions) return () => true;
  const partitions = await partitionsOf(prediction, table, rows);
  return ({ on }, at) => partitions[at]?.schema === on.schema && partitions[at].relation === on.relation;
}
