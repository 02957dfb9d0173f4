import type { Capture, ChangeSet, EffectSet, RowChange } from '../plan/capture.js';
import { compare, type Mismatch } from '../plan/compare/compare.js';
import { searchableText } from '../plan/json.js';
import { groupBy } from '../plan/multimap.js';
import { actionOf } from '../plan/net-changes.js';
import { atOnce } from '../plan/pacing.js';
import { differsIn, rowIdentity, type Row, type TableView, type ViewOf } from '../plan/table.js';
import { findStandIns } from '../plan/unknowns/find-stand-ins.js';
import { Provenance, type Constants } from '../plan/unknowns/provenance.js';
import { changedSequences, changedTables, type Dump } from '../postgres/index.js';

/** What one step changed and sent, as seen from outside the library. */
export interface ObservedChange {
  readonly before: Dump;
  readonly after: Dump;
  /** The effects that were really called. */
  readonly effects: readonly EffectSet[];
  readonly inlineCalls: Capture['inlineCalls'];
  readonly startedAt: number;
  readonly endedAt: number;
}

/** Turns two dumps into a `Capture`, so that a step can be compared with a plan. */
export function toCapture({ before, after, ...rest }: ObservedChange, viewOf: ViewOf): Capture {
  const changes = changedTables(before, after).flatMap((table) =>
    toSets(viewOf(table), rowChanges(viewOf(table), before.tables.get(table)!, after.tables.get(table)!)),
  );
  return { ...rest, changes, traces: [], standIns: {} };
}

/** A real call's capture with stand-ins for the tokens that were not there before it, to compare another call with. */
export function withNewTokens(
  capture: Capture,
  before: Dump,
  request: unknown,
  constants: Constants,
): Capture {
  const provenance = new Provenance();
  provenance.noteGiven(searchableText(request));
  for (const rows of before.tables.values()) provenance.note('known', () => rows);
  for (const { items } of capture.changes)
    provenance.note('sent', () => items.map(({ after }) => after ?? []));
  return { ...capture, ...atOnce(findStandIns(capture, { provenance, constants, provisional: new Set() })) };
}

/** How a run differs from a plan, leaving out the tables that a declared trigger is assumed to write. */
export function mismatches(planned: Capture, observed: Capture, exempt: readonly string[]): Mismatch[] {
  // Only the plan knows which effects are unchecked. The harness sees them as ordinary calls.
  const unchecked = new Set(planned.effects.flatMap(({ type, unchecked }) => (unchecked ? type : [])));
  const comparable = (capture: Capture): Capture => ({
    ...capture,
    traces: [],
    changes: capture.changes.filter(({ table }) => !exempt.includes(table.name)).flatMap(asSeenInDumps),
    effects: capture.effects.filter(
      ({ type, kind, withheld }) => kind !== 'derived' && !withheld && !unchecked.has(type),
    ),
  });
  return atOnce(compare(comparable(planned), comparable(observed)));
}

/**
 * Describes the first thing that a step changed or sent, if there is one. Sequences count only on request, since even
 * an insert that is rolled back advances them.
 */
export function firstChange(
  step: ObservedChange,
  viewOf: ViewOf,
  { sequences = false } = {},
): string | undefined {
  const capture = toCapture(step, viewOf);
  const [first] = mismatches({ ...capture, changes: [], effects: [] }, capture, []);
  const [sequence] = sequences ? changedSequences(step.before, step.after) : [];
  if (first?.kind === 'effect') return `the effect ${first.type} was called with ${first.observed}`;
  if (first && 'row' in first)
    return `a row of ${first.table.name} was ${first.action.replace(/e?$/, 'ed')}: ${rowText(first.table, first.row)}`;
  return sequence && `the sequence ${sequence} moved`;
}

/** A mismatch in words, for the test's author, so nothing is redacted. `actual` and `expected` name the two sides. */
export function describeMismatch(mismatch: Mismatch, actual: string, expected = 'the plan'): string {
  switch (mismatch.kind) {
    case 'effect':
      return `The effect ${mismatch.type}: ${expected} has ${mismatch.planned ?? 'none'}, and ${actual} has ${mismatch.observed ?? 'none'}.`;
    case 'statement':
      return `A write to ${mismatch.table} had another outcome in ${actual}.`;
    case 'missing':
    case 'unexpected': {
      const where =
        mismatch.kind === 'missing'
          ? `in ${expected} and not in ${actual}`
          : `in ${actual} and not in ${expected}`;
      return `The ${mismatch.action} of ${mismatch.table.name} ${rowText(mismatch.table, mismatch.row)} is ${where}.`;
    }
    case 'before':
    case 'after': {
      const { table, row, observed, columns } = mismatch;
      const describe = (at: number): string =>
        `${table.name}.${table.columns[at]!.name} of ${rowText(table, row)}: ${expected} has ${JSON.stringify(row[at])}, and ${actual} has ${JSON.stringify(observed[at])}.`;
      return columns.map(describe).join('\n');
    }
  }
}

function rowText({ columns }: TableView, row: Row): string {
  return JSON.stringify(Object.fromEntries(columns.map(({ name }, at) => [name, row[at]])));
}

function rowChanges(table: TableView, before: readonly Row[], after: readonly Row[]): RowChange[] {
  const old = groupBy(before, (row) => rowIdentity(table, row));
  const present = after.map((row) => ({
    before: old.get(rowIdentity(table, row))?.pop() ?? null,
    after: row,
  }));
  const changed = present.filter(
    (row) => !row.before || differsIn([...row.after.keys()], row.before, row.after),
  );
  return [...changed, ...[...old.values()].flat().map((row) => ({ before: row, after: null }))];
}

/** Splits each update of a row's key into a delete and an insert, which is how two dumps show it. */
function asSeenInDumps({ table, items }: ChangeSet): ChangeSet[] {
  const split = items.flatMap((item): RowChange[] => {
    const { before, after } = item;
    if (!before || !after || rowIdentity(table, before) === rowIdentity(table, after)) return [item];
    const deletion = { before, after: null };
    return [deletion, { ...item, before: null }];
  });
  return toSets(table, split);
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
