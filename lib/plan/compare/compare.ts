import type { Capture, ChangeSet, EffectSet, RowChange, WriteTrace } from '../capture.js';
import { groupBy } from '../multimap.js';
import { actionOf } from '../net-changes.js';
import { groupInSteps, mapInSteps, type Steps } from '../pacing.js';
import type { Action } from '../plan.js';
import { isSameRow, positionsWhere, rowIdentity, type Row, type TableView } from '../table.js';
import { Matcher, type Expected } from './matcher.js';
import { unmatchedRows, zip } from './pairing.js';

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

/** `moved` means that someone else's write explains it. Otherwise the handler or the prediction is at fault. */
export type Mismatch = Difference & Readonly<{ moved: boolean }>;

/** The changes to one table: the plan's, and the run's. `exempt` is set if a declared trigger writes to it. */
type TableChanges = Readonly<{
  table: TableView;
  plan: RowChange[];
  run: RowChange[];
  exempt: readonly number[] | undefined;
}>;

/** Compares the plan's and the run's changes to one table, or their calls of one effect. */
type Comparison = () => Steps<Difference[]>;

const NO_MISMATCH: RowMismatch[] = [];

// A table's inserts are compared apart from its updates and deletes, since only those have a key that is known.
const tableKey = ({ table, action }: ChangeSet): string => JSON.stringify([table.name, action === 'insert']);
const effectKey = ({ kind, type }: EffectSet): string => JSON.stringify([kind, type]);
const checkedEffects = ({ effects }: Capture): EffectSet[] => effects.filter(({ unchecked }) => !unchecked);

/** Every way in which a run differs from its plan. */
export function* compare(
  planned: Capture,
  observed: Capture,
  matcher = new Matcher(planned, observed),
): Steps<Mismatch[]> {
  const differences = yield* findDifferences(planned, observed, matcher);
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

function* findDifferences(planned: Capture, observed: Capture, matcher: Matcher): Steps<Difference[]> {
  const tables = groupBoth(planned.changes, observed.changes, tableKey);
  const effects = groupBoth(checkedEffects(planned), checkedEffects(observed), effectKey);
  const groups: Comparison[] = [
    ...tables.map(
      ([plan, run]) =>
        () =>
          compareTable(plan, run, matcher),
    ),
    ...effects.map(
      ([plan, run]) =>
        () =>
          compareEffects(plan, run, matcher),
    ),
  ];
  const differences = yield* compareInOrder(groups, matcher);
  if (matcher.hasNoStandIns || !differences.some(({ kind }) => kind === 'after' || kind === 'effect'))
    return differences;
  // New rows that differ only in their keys may have been paired wrongly. Their children can tell them apart.
  matcher.bindings.undo(0);
  return (yield* compareInOrder(groups.toReversed(), matcher)).length === 0 ? [] : differences;
}

/** An object that is keyed by new ids is paired last, once rows and effects have bound those ids. */
function* compareInOrder(groups: readonly Comparison[], matcher: Matcher): Steps<Difference[]> {
  function* compareAll(): Steps<Difference[]> {
    const found: Difference[][] = [];
    for (const compareGroup of groups) found.push(yield* compareGroup());
    return found.flat();
  }
  const postponed = (matcher.postponed = { count: 0 });
  const differences = yield* compareAll();
  matcher.postponed = undefined;
  return postponed.count > 0 ? yield* compareAll() : differences;
}

function groupBoth<T>(
  planned: readonly T[],
  observed: readonly T[],
  keyOf: (item: T) => string,
): [T[], T[]][] {
  const [plan, run] = [groupBy(planned, keyOf), groupBy(observed, keyOf)];
  const keys = new Set([...plan.keys(), ...run.keys()]);
  return [...keys].map((key) => [plan.get(key) ?? [], run.get(key) ?? []]);
}

function rowsOf(sets: readonly ChangeSet[]): RowChange[] {
  return ([] as RowChange[]).concat(...sets.map(({ items }) => items));
}

function* compareTable(planned: ChangeSet[], observed: ChangeSet[], matcher: Matcher): Steps<RowMismatch[]> {
  const { table, action } = (planned[0] ?? observed[0])!;
  const [plan, run] = [rowsOf(planned), rowsOf(observed)];
  const layouts = new Set(
    [...planned, ...observed].map((set) => set.table.columns.map((c) => c.name).join()),
  );
  if (layouts.size > 1) return plan.map((row) => unpaired('missing', table, row));
  const exempt = exemptColumns(table, [...planned, ...observed]);
  return yield* (action === 'insert' ? compareInserts : compareByKey)({ table, plan, run, exempt }, matcher);
}

function exemptColumns(table: TableView, sets: readonly ChangeSet[]): number[] | undefined {
  if (sets.every(({ compared }) => !compared)) return undefined;
  return positionsWhere(table, (_column, at) => !sets.some(({ compared }) => compared?.includes(at)));
}

function* compareInserts({ table, plan, run, exempt }: TableChanges, matcher: Matcher): Steps<RowMismatch[]> {
  const plannedRows = plan.map(({ after, unknown }) => ({
    cells: after!,
    unknown: exempt ? [...(unknown ?? []), ...exempt] : unknown,
  }));
  const observedRows = run.map(({ after }) => after!);
  return (yield* unmatchedRows(plannedRows, observedRows, matcher)).flatMap(([expected, observed]) => {
    if (expected && observed) return compareAfter(table, 'insert', expected, observed, matcher);
    const kind = expected ? 'missing' : 'unexpected';
    return [{ kind, table, action: 'insert', row: expected?.cells ?? observed! }];
  });
}

function* compareByKey({ table, plan, run, exempt }: TableChanges, matcher: Matcher): Steps<RowMismatch[]> {
  const observedRows = yield* groupInSteps(run.toReversed(), ({ before }) => rowIdentity(table, before!));
  const ignored = positionsWhere(table, (column) => column.ignored || exempt);

  const mismatches = yield* mapInSteps(plan, (change): RowMismatch[] => {
    const { before, after, unknown = [] } = change as RowChange & { before: Row };
    const action = actionOf(change);
    const seen = observedRows.get(rowIdentity(table, before))?.pop();
    if (!seen) {
      const mayBeUnchanged = after?.every((cell, at) => cell === before[at] || unknown.includes(at));
      return mayBeUnchanged ? [] : [unpaired('missing', table, change)];
    }
    const isLiteral = unknown.length === 0 && matcher.hasNoStandIns;
    if (isLiteral && isSameRow(before, seen.before) && isSameRow(after, seen.after)) return NO_MISMATCH;
    const moved = [...before.keys()].filter((at) => before[at] !== seen.before![at] && !ignored.includes(at));
    if (moved.length > 0)
      return [{ kind: 'before', table, action, columns: moved, row: before, observed: seen.before! }];
    if (!after && !seen.after) return [];
    if (!after || !seen.after)
      return [unpaired('missing', table, change), unpaired('unexpected', table, seen)];
    // An ignored column that the plan leaves alone is expected to keep the value that the run found in it.
    const cells =
      ignored.length === 0 || exempt
        ? after
        : after.map((cell, at) => (cell === before[at] ? seen.before![at]! : cell));
    const unchanged = exempt?.filter((at) => after[at] === before[at]);
    const expected = { cells, unknown: unchanged ? [...unknown, ...unchanged] : unknown };
    return compareAfter(table, action, expected, seen.after, matcher);
  });
  const unplanned = [...observedRows.values()].flat();
  return [...mismatches.flat(), ...unplanned.map((row) => unpaired('unexpected', table, row))];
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

function unpaired(kind: 'missing' | 'unexpected', table: TableView, change: RowChange): RowMismatch {
  return { kind, table, action: actionOf(change), row: (change.before ?? change.after)! };
}

function* compareEffects(planned: EffectSet[], observed: EffectSet[], matcher: Matcher): Steps<Difference[]> {
  const { type, items } = (planned[0] ?? observed[0])!;
  const leftovers = yield* unmatchedRows(
    planned.flatMap((set) => set.items.map(({ compared }) => ({ cells: [compared, set.cause] }))),
    observed.flatMap((set) => set.items.map(({ compared }) => [compared, set.cause])),
    matcher,
  );
  return leftovers.map(([expected, seen]) => ({
    kind: 'effect',
    type,
    shown: items[0]!.shown,
    planned: expected?.cells[0] ?? null,
    observed: seen?.[0] ?? null,
  }));
}

/** Walks both runs' write statements until they differ. `movedAt` is the first equal one that had another outcome. */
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
