import { unsupported } from '../../plan/issue.js';
import type { Action } from '../../plan/plan.js';
import { partitionRootOf } from '../catalog/partitions.js';
import type { Table, Trigger } from '../catalog/table.js';
import type { Run } from './run.js';

export interface TriggerDeclaration {
  /** The columns that it sets on the row being written. */
  readonly sets?: readonly string[];
  /** The tables that it writes. */
  readonly writes?: readonly string[];
}

/** By the trigger's name, or by `table.trigger`. */
export type TriggerDeclarations = Readonly<Record<string, TriggerDeclaration>>;

export function declarationOf(
  { triggers }: Run,
  table: Table,
  { name }: Trigger,
): TriggerDeclaration | undefined {
  const key = [`${table.name}.${name}`, name].find((candidate) => Object.hasOwn(triggers, candidate));
  return key === undefined ? undefined : triggers[key];
}

/** Refuses a write to a table whose rows cannot be accounted for, and otherwise notes that the table may change. */
export function checkWrite(run: Run, table: Table, action: Action): void {
  if (table.unsupportedReason) throw unsupported(`A write to ${table.name}, ${table.unsupportedReason},`);
  if (table.rules.includes(action))
    throw unsupported(`A write to ${table.name}, which has a rule,`, 'Replace the rule with a trigger.');
  run.writableTables.add(partitionRootOf(run.catalog, table).oid);
  assumeRowSecurity(run, table);
}

export function assumeRowSecurity({ catalog, findings }: Run, table: Table): void {
  if (!catalog.relation(table.oid)?.rowSecurity) return;
  findings.assume(
    `row-security:${table.name}`,
    `The row-level security policies of ${table.name} allow these changes, and hide no row that they depend on.`,
  );
}
