import { Blocker } from '../../../plan/issue.js';
import { actionOf } from '../../../plan/net-changes.js';
import type { Action } from '../../../plan/plan.js';
import { programOf } from '../../catalog/definition.js';
import { partitionRootOf } from '../../catalog/partitions.js';
import { affectedBy, positionsNamed, type Table, type Trigger } from '../../catalog/table.js';
import { declarationOf, type TriggerDeclaration } from '../../session/triggers.js';
import { leavingPartition } from '../constraints/routing.js';
import { CannotFollow } from '../functions/interpreter.js';
import type { Change, PredictedBatch, Prediction } from '../prediction.js';
import { functionOf, triggersFor } from './definitions.js';

/** A trigger has turned out not to be followable, and its statement must start again with its declaration. */
export class UseDeclaration extends Error {}

/** What to throw for a trigger that cannot be followed. */
export function unfollowed(prediction: Prediction, table: Table, trigger: Trigger, cause: Blocker): Error {
  const declaration = declarationOf(prediction, table, trigger);
  if (declaration) {
    takeAsDeclared(prediction, table, trigger, declaration);
    return new UseDeclaration();
  }
  if (!(cause instanceof CannotFollow)) return cause;
  return new Blocker(
    'undeclared_trigger',
    `The trigger ${trigger.name} on ${table.name} would fire, and a preview cannot follow ${cause.place}. ${cause.reason}`,
    `List the columns that it sets and the tables that it writes in PlannableModule's options: triggers: { '${trigger.name}': { sets: [], writes: [] } }`,
  );
}

/** Marks the columns that declared triggers set as unknown, in the rows of a batch that have this action. */
export async function withDeclarations(
  prediction: Prediction,
  batch: PredictedBatch,
  action: Action,
): Promise<PredictedBatch> {
  const { table, rows, updated } = batch;
  const firing = { table, action, updated };
  const anyRows = rows.some((row) => actionOf(row) === action);
  const names: string[] = [];
  for (const trigger of triggersFor(firing, ({ perRow }) => anyRows || !perRow)) {
    const declaration = declarationOf(prediction, table, trigger);
    if (!declaration) continue;
    if (!programOf(await functionOf(prediction.catalog, trigger, firing))?.isComplete)
      takeAsDeclared(prediction, table, trigger, declaration);
    if (isDeclared(prediction, trigger)) names.push(...(declaration.sets ?? []));
  }
  const set = affectedBy(table, positionsNamed(table, names));
  if (set.length === 0) return batch;
  return {
    ...batch,
    setByTriggers: [...(batch.setByTriggers ?? []), ...set],
    rows: rows.map((row) =>
      actionOf(row) === action ? { ...row, unknown: [...(row.unknown ?? []), ...set] } : row,
    ),
  };
}

/** An update that moves a row to another partition also fires that partition's triggers for an insert. */
export async function withDeclarationsOfMoves(
  prediction: Prediction,
  batch: PredictedBatch,
): Promise<PredictedBatch> {
  const { table, rows } = batch;
  const anyDeclared = table.triggers.some(
    (trigger) => trigger.perRow && declarationOf(prediction, table, trigger),
  );
  const moving = anyDeclared ? await leavingPartition(prediction, table, rows) : new Set<Change>();
  if (moving.size === 0) return batch;
  const arrivals = { ...batch, rows: Array.from(moving, (row) => ({ ...row, before: null })) };
  const perRow = { ...table, triggers: table.triggers.filter((trigger) => trigger.perRow) };
  const { setByTriggers, rows: arrived } = await withDeclarations(
    prediction,
    { ...arrivals, table: perRow },
    'insert',
  );
  let next = 0;
  const marked = rows.map((row) => (moving.has(row) ? { ...arrived[next++]!, before: row.before } : row));
  return { ...batch, setByTriggers, rows: marked };
}

export function isDeclared({ declared }: Prediction, trigger: Trigger): boolean {
  return declared.has(keyOf(trigger));
}

function takeAsDeclared(
  { declared, declaredChanges, findings, catalog }: Prediction,
  table: Table,
  trigger: Trigger,
  declaration: TriggerDeclaration,
): void {
  const { sets = [], writes = [] } = declaration;
  const [columns, tables] = [sets.join(', ') || 'no column', writes.join(', ') || 'no table'];
  findings.assume(
    `trigger:${trigger.name}`,
    `The trigger ${trigger.name} on ${table.name} sets ${columns} and writes ${tables}.`,
  );
  declared.set(keyOf(trigger), declaration);
  declaredChanges.add(partitionRootOf(catalog, table), sets, writes);
}

function keyOf({ on, name }: Trigger): string {
  return `${on.oid} ${name}`;
}
