import type { Capture, ChangeSet, EffectSet, RowChange } from '../plan/capture.js';
import { compare, type Mismatch } from '../plan/compare/compare.js';
import { groupBy } from '../plan/multimap.js';
import { actionOf } from '../plan/net-changes.js';
import { differsIn, identify, type Row, type TableView, type ViewOf } from '../plan/table.js';
import { changedSequences, changedTables, type Dump } from '../postgres/index.js';

/** What one step did to the world, as seen from outside the library. */
export interface ObservedChange {
  readonly before: Dump;
  readonly after: Dump;
  /** The effects that were really called. */
  readonly effects: readonly EffectSet[];
  readonly inlineCalls: Capture['inlineCalls'];
  readonly startedAt: number;
  readonly endedAt: number;
}

/** The difference in the form that plans are compared in. */
export function toCapture({ before, after, ...rest }: ObservedChange, viewOf: ViewOf): Capture {
  const changes = changedTables(before, after).flatMap((table) =>
    toSets(viewOf(table), rowChanges(viewOf(table), before.tables.get(table)!, after.tables.get(table)!)),
  );
  return { ...rest, changes, traces: [], standIns: {} };
}

/** How a run differs from a plan, leaving out the tables that a declared trigger is assumed to write. */
export function mismatches(planned: Capture, observed: Capture, exempt: readonly string[]): Mismatch[] {
  const comparable = (capture: Capture): Capture => ({
    ...capture,
    traces: [],
    changes: capture.changes.filter(({ table }) => !exempt.includes(table.name)).flatMap(asSeenInDumps),
    effects: capture.effects.filter(({ kind }) => kind !== 'derived'),
  });
  return compare(comparable(planned), comparable(observed));
}

/** The first thing that a step changed or sent, in words. Undefined if there is none. */
export function firstTrace(
  difference: ObservedChange,
  viewOf: ViewOf,
  { sequences }: { sequences: boolean },
): string | undefined {
  const capture = toCapture(difference, viewOf);
  const [first] = mismatches({ ...capture, changes: [], effects: [] }, capture, []);
  const [sequence] = sequences ? changedSequences(difference.before, difference.after) : [];
  if (first?.kind === 'effect') return `the effect ${first.type} was called with ${first.observed}`;
  if (first && 'row' in first)
    return `a row of ${first.table.name} was ${first.action.replace(/e?$/, 'ed')}: ${rowText(first.table, first.row)}`;
  return sequence && `the sequence ${sequence} moved`;
}

/** With the values themselves, since this is for the test's author. */
export function describeMismatch(mismatch: Mismatch, actual: string): string {
  switch (mismatch.kind) {
    case 'effect':
      return `The effect ${mismatch.type}: the plan has ${mismatch.planned ?? 'none'}, and ${actual} has ${mismatch.observed ?? 'none'}.`;
    case 'statement':
      return `A write to ${mismatch.table} had another outcome in ${actual}.`;
    case 'missing':
    case 'unexpected': {
      const where =
        mismatch.kind === 'missing' ? `in the plan and not in ${actual}` : `in ${actual} and not in the plan`;
      return `The ${mismatch.action} of ${mismatch.table.name} ${rowText(mismatch.table, mismatch.row)} is ${where}.`;
    }
    case 'before':
    case 'after': {
      const { table, row, observed, columns } = mismatch;
      return columns
        .map(
          (at) =>
            `${table.name}.${table.columns[at]!.name} of ${rowText(table, row)}: the plan has ${JSON.stringify(row[at])}, and ${actual} has ${JSON.stringify(observed[at])}.`,
        )
        .join('\n');
    }
  }
}

function rowText({ columns }: TableView, row: Row): string {
  return JSON.stringify(Object.fromEntries(columns.map(({ name }, at) => [name, row[at]])));
}

function rowChanges(table: TableView, before: readonly Row[], after: readonly Row[]): RowChange[] {
  const old = groupBy(before, (row) => identify(table, row));
  const present = after.map((row) => ({ before: old.get(identify(table, row))?.pop() ?? null, after: row }));
  const changed = present.filter(
    (row) => !row.before || differsIn([...row.after.keys()], row.before, row.after),
  );
  return [...changed, ...[...old.values()].flat().map((row) => ({ before: row, after: null }))];
}

/** Two dumps cannot tell an update that changes a row's identity from a delete and an insert. */
function asSeenInDumps({ table, items }: ChangeSet): ChangeSet[] {
  return toSets(
    table,
    items.flatMap((item): RowChange | RowChange[] => {
      const { before, after } = item;
      return before && after && identify(table, before) !== identify(table, after)
        ? [
            { before, after: null },
            { ...item, before: null },
          ]
        : item;
    }),
  );
}

function toSets(table: TableView, changes: readonly RowChange[]): ChangeSet[] {
  return [...groupBy(changes, actionOf)].map(([action, items]) => ({
    table,
    action,
    items,
    softDelete: false,
    cause: { type: 'direct' },
    columns: [],
  }));
}
