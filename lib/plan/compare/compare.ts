import type { Capture, ChangeSet, EffectSet, RowChange, WriteTrace } from '../capture.js';
import { groupBy } from '../multimap.js';
import { actionOf } from '../net-changes.js';
import type { Action } from '../plan.js';
import { identify, isSameRow, positionsWhere, type Row, type TableView } from '../table.js';
import { Matcher, type Expected } from './matcher.js';
import { pairOff } from './pairing.js';

export type RowMismatch = Readonly<
  { table: TableView; action: Action } & (
    | { kind: 'missing' | 'unexpected'; row: Row }
    | { kind: 'before' | 'after'; columns: readonly number[]; row: Row; observed: Row }
  )
>;

type Difference =
  | RowMismatch
  | Readonly<{
      kind: 'effect';
      type: string;
      shown: boolean;
      planned: string | null;
      observed: string | null;
    }>
  | Readonly<{ kind: 'statement'; table: string }>;

/** `moved` says that other people's writes explain it. Otherwise the handler or the prediction is at fault. */
export type Mismatch = Difference & Readonly<{ moved: boolean }>;

const NO_MISMATCH: RowMismatch[] = [];

/** Every way in which a run differs from its plan. */
export function compare(planned: Capture, observed: Capture): Mismatch[] {
  const matcher = new Matcher(planned, observed);
  const differences: Difference[] = [
    ...sideBySide(planned.changes, observed.changes, ({ table, action }) =>
      JSON.stringify([table.name, action === 'insert']),
    ).flatMap(([plan, run]) => compareTable(plan, run, matcher)),
    ...sideBySide(planned.effects, observed.effects, ({ kind, type }) =>
      JSON.stringify([kind, type]),
    ).flatMap(([plan, run]) => compareEffects(plan, run, matcher)),
  ];

  const { sameStatements, movedAt } = compareTraces(planned.traces, observed.traces, matcher);
  if (movedAt && differences.length === 0) differences.push({ kind: 'statement', table: movedAt.table });
  const fedByRows = new Set(planned.traces.filter((trace) => trace.readsRows).map((trace) => trace.table));
  const hasMoved = (difference: Difference): boolean => {
    if (movedAt || difference.kind === 'before') return true;
    if (!sameStatements || difference.kind === 'effect' || difference.kind === 'statement') return false;
    return (
      fedByRows.has(difference.table.name) || (difference.kind !== 'after' && difference.action !== 'insert')
    );
  };
  return differences.map((difference) => ({ ...difference, moved: hasMoved(difference) }));
}

function sideBySide<T>(
  planned: readonly T[],
  observed: readonly T[],
  keyOf: (item: T) => string,
): [T[], T[]][] {
  const [plan, run] = [groupBy(planned, keyOf), groupBy(observed, keyOf)];
  return [...new Set([...plan.keys(), ...run.keys()])].map((key) => [
    plan.get(key) ?? [],
    run.get(key) ?? [],
  ]);
}

function compareTable(planned: ChangeSet[], observed: ChangeSet[], matcher: Matcher): RowMismatch[] {
  const { table, action } = (planned[0] ?? observed[0])!;
  const [plan, run] = [planned.flatMap((set) => set.items), observed.flatMap((set) => set.items)];
  const layouts = new Set(
    [...planned, ...observed].map((set) => set.table.columns.map((c) => c.name).join()),
  );
  if (layouts.size > 1) return plan.map((row) => absent('missing', table, row));
  return (action === 'insert' ? compareInserts : compareByKey)(table, plan, run, matcher);
}

function compareInserts(
  table: TableView,
  plan: RowChange[],
  run: RowChange[],
  matcher: Matcher,
): RowMismatch[] {
  const left = pairOff(
    plan.map(({ after, unknown }) => ({ cells: after!, unknown })),
    run.map(({ after }) => after!),
    matcher,
  );
  return zip(left.planned, left.observed).flatMap(([expected, observed]) =>
    expected && observed
      ? compareAfter(table, 'insert', expected, observed, matcher)
      : [
          {
            kind: expected ? 'missing' : 'unexpected',
            table,
            action: 'insert',
            row: expected?.cells ?? observed!,
          },
        ],
  );
}

function compareByKey(
  table: TableView,
  plan: RowChange[],
  run: RowChange[],
  matcher: Matcher,
): RowMismatch[] {
  const observedRows = groupBy(run.toReversed(), ({ before }) => identify(table, before!));
  const ignored = positionsWhere(table, (column) => column.ignored);

  const mismatches = plan.flatMap((change): RowMismatch[] => {
    const { before, after, unknown = [] } = change as RowChange & { before: Row };
    const action = actionOf(change);
    const seen = observedRows.get(identify(table, before))?.pop();
    if (!seen) {
      const mayBeUnchanged = after?.every((cell, at) => cell === before[at] || unknown.includes(at));
      return mayBeUnchanged ? [] : [absent('missing', table, change)];
    }
    if (
      unknown.length === 0 &&
      isSameRow(before, seen.before) &&
      isSameRow(after, seen.after) &&
      matcher.takesLiterally
    )
      return NO_MISMATCH;
    const moved = [...before.keys()].filter((at) => before[at] !== seen.before![at] && !ignored.includes(at));
    if (moved.length > 0)
      return [{ kind: 'before', table, action, columns: moved, row: before, observed: seen.before! }];
    if (!after || !seen.after) {
      return after === seen.after
        ? []
        : [absent('missing', table, change), absent('unexpected', table, seen)];
    }
    // An ignored column that the plan leaves alone keeps whatever value it has now.
    const cells =
      ignored.length === 0
        ? after
        : after.map((cell, at) => (cell === before[at] ? seen.before![at]! : cell));
    return compareAfter(table, action, { cells, unknown }, seen.after, matcher);
  });
  return [...mismatches, ...[...observedRows.values()].flat().map((row) => absent('unexpected', table, row))];
}

function compareAfter(
  table: TableView,
  action: Action,
  expected: Expected,
  observed: Row,
  matcher: Matcher,
): RowMismatch[] {
  const columns = matcher.differences(expected, observed, true);
  return columns.length > 0 ? [{ kind: 'after', table, action, columns, row: expected.cells, observed }] : [];
}

function absent(kind: 'missing' | 'unexpected', table: TableView, change: RowChange): RowMismatch {
  return { kind, table, action: actionOf(change), row: (change.before ?? change.after)! };
}

function compareEffects(planned: EffectSet[], observed: EffectSet[], matcher: Matcher): Difference[] {
  const { type, items } = (planned[0] ?? observed[0])!;
  const left = pairOff(
    planned.flatMap((set) => set.items.map(({ compared }) => ({ cells: [compared, set.cause] }))),
    observed.flatMap((set) => set.items.map(({ compared }) => [compared, set.cause])),
    matcher,
  );
  return zip(left.planned, left.observed).map(([expected, seen]) => ({
    kind: 'effect',
    type,
    shown: items[0]!.shown,
    planned: expected?.cells[0] ?? null,
    observed: seen?.[0] ?? null,
  }));
}

function compareTraces(
  planned: readonly WriteTrace[],
  observed: readonly WriteTrace[],
  matcher: Matcher,
): { sameStatements: boolean; movedAt?: WriteTrace } {
  for (const [plan, run] of zip(planned, observed)) {
    const same =
      plan?.statement === run?.statement &&
      matcher.differences({ cells: [plan!.parameters] }, [run!.parameters]).length === 0;
    if (!same) return { sameStatements: false };
    if (plan!.outcome !== run!.outcome) return { sameStatements: true, movedAt: plan };
  }
  return { sameStatements: true };
}

function zip<A, B>(a: readonly A[], b: readonly B[]): [A | undefined, B | undefined][] {
  return Array.from({ length: Math.max(a.length, b.length) }, (_item, index) => [a[index], b[index]]);
}
