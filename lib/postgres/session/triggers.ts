import { Blocker, unsupported } from '../../plan/issue.js';
import type { Action } from '../../plan/plan.js';
import { partitionRootOf } from '../catalog/partitions.js';
import { affectedBy, positionsNamed, type Table } from '../catalog/table.js';
import type { Run } from './run.js';

export interface TriggerDeclaration {
  /** The columns that it sets on the row being written. */
  readonly sets?: readonly string[];
  /** The tables that it writes. */
  readonly writes?: readonly string[];
}

/** By the trigger's name, or by `table.trigger`. */
export type TriggerDeclarations = Readonly<Record<string, TriggerDeclaration>>;

export interface WriteEvent {
  readonly action: Action;
  readonly assigned: readonly number[];
  readonly anyRows: boolean;
}

/** Refuses a write that meets a rule or an undeclared trigger. Returns the declarations of the triggers it fires. */
export function checkWrite(
  run: Run,
  table: Table,
  { action, assigned, anyRows }: WriteEvent,
): TriggerDeclaration[] {
  if (table.unsupportedReason) throw unsupported(`A write to ${table.name}, ${table.unsupportedReason},`);
  if (table.rules.includes(action)) {
    const repair = 'Replace the rule with a trigger, and declare that.';
    throw unsupported(`A write to ${table.name}, which has a rule,`, repair);
  }
  run.writableTables.add(partitionRootOf(run.catalog, table).oid);
  assumeRowSecurity(run, table);

  const fired = table.triggers.filter(({ events, perRow, columns }) => {
    const watched = positionsNamed(table, columns);
    const touches =
      action !== 'update' ||
      watched.length === 0 ||
      affectedBy(table, assigned).some((at) => watched.includes(at));
    return events.includes(action) && (anyRows || !perRow) && touches;
  });
  return fired.map(({ name }) => {
    const key = [`${table.name}.${name}`, name].find((candidate) => Object.hasOwn(run.triggers, candidate));
    if (key === undefined) throw undeclared(table, name);
    const { sets = [], writes = [] } = run.triggers[key]!;
    const [columns, tables] = [sets.join(', ') || 'no column', writes.join(', ') || 'no table'];
    const assumption = `The trigger ${name} on ${table.name} sets ${columns} and writes ${tables}.`;
    run.findings.assume(`trigger:${name}`, assumption);
    return { sets, writes };
  });
}

export function assumeRowSecurity({ catalog, findings }: Run, table: Table): void {
  if (!catalog.relation(table.oid)?.rowSecurity) return;
  findings.assume(
    `row-security:${table.name}`,
    `The row-level security policies of ${table.name} allow these changes, and hide no row that they depend on.`,
  );
}

function undeclared(table: Table, trigger: string): Blocker {
  return new Blocker(
    'undeclared_trigger',
    `The trigger ${trigger} on ${table.name} would fire, and a preview cannot run it.`,
    `List the columns that it sets and the tables that it writes in PlannableModule's options: triggers: { '${trigger}': { sets: [], writes: [] } }`,
  );
}
