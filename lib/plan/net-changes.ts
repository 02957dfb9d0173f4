import type { ChangeSet, RowChange, Write } from './capture.js';
import { DeclaredChanges } from './declared-changes.js';
import { entryOf, groupBy } from './multimap.js';
import { filterInSteps, forEachInSteps, mapInSteps, type Steps } from './pacing.js';
import type { Action, Cause } from './plan.js';
import { positionsWhere, rowIdentity, type Row, type TableView, type ViewOf } from './table.js';

/** The net effect on one row of the writes so far. */
interface History {
  before: Row | null;
  after: Row | null;
  cause: Cause;
  assigned: readonly number[];
  unknown: readonly number[];
}

type HistoryGroup = Pick<ChangeSet, 'action' | 'softDelete' | 'cause'> & Readonly<{ rows: History[] }>;

const NONE: readonly number[] = [];

/**
 * Reduces a run's writes to what differs at its end. A row that is inserted and then updated is one insert, and a row
 * that is inserted and then deleted is nothing.
 */
export function* netChanges(
  writes: readonly Write[],
  viewOf: ViewOf,
  declared = new DeclaredChanges(),
): Steps<ChangeSet[]> {
  const sets: ChangeSet[] = [];
  for (const ofTable of groupBy(writes, (write) => write.table.name).values()) {
    const table = viewOf(ofTable[0]!.table);
    const histories = yield* mergeReplaced(
      table,
      yield* rowHistories(table, ofTable, declared.mayWrite(table)),
    );
    for (const group of yield* groupChanged(table, histories)) sets.push(yield* toChangeSet(table, group));
  }
  return yield* declared.exempt(sets, writes);
}

function* groupChanged(table: TableView, histories: readonly History[]): Steps<HistoryGroup[]> {
  const deletedAt = table.columns.findIndex((column) => column.role === 'deletedAt');
  const isSoftDelete = ({ before, after }: History): boolean =>
    deletedAt >= 0 && before?.[deletedAt] === null && typeof after?.[deletedAt] === 'string';
  const groups: HistoryGroup[] = [];
  yield* forEachInSteps(histories, (row) => {
    if (!isChange(row)) return;
    const [action, softDelete, { cause }] = [actionOf(row), isSoftDelete(row), row];
    const group = groups.find(
      (other) =>
        other.action === action && other.softDelete === softDelete && isSameCause(other.cause, cause),
    );
    if (group) group.rows.push(row);
    else groups.push({ action, softDelete, cause, rows: [row] });
  });
  return groups;
}

export function actionOf({ before, after }: RowChange): Action {
  return before === null ? 'insert' : after === null ? 'delete' : 'update';
}

/** Whether an update changes a column, or may. */
export function changesColumn({ before, after, unknown }: RowChange, position: number): boolean {
  return before?.[position] !== after?.[position] || unknown?.includes(position) === true;
}

/** With `hasUnseenWrites`, a row may change between two of these writes, and that change is left out. */
function* rowHistories(
  table: TableView,
  writes: readonly Write[],
  hasUnseenWrites: boolean,
): Steps<History[]> {
  const histories: History[] = [];
  const byCurrentKey = new Map<string, History[]>();
  const volatile = positionsWhere(table, (column) => column.volatile);
  const generated = positionsWhere(table, (column) => column.inputs.length > 0);

  for (const write of writes) {
    const random = volatile.filter((position) => write.assigned.includes(position));
    // Every old key is looked up before any new one is recorded, since one statement can swap keys.
    const earlier = yield* mapInSteps(write.rows, ({ before }) =>
      before && byCurrentKey.size > 0 ? byCurrentKey.get(rowIdentity(table, before))?.pop() : undefined,
    );
    yield* forEachInSteps(write.rows, (row, index) => {
      let history = earlier[index];
      if (!history) {
        history = { before: row.before, after: null, cause: write.cause, assigned: NONE, unknown: NONE };
        histories.push(history);
      }
      history.after = hasUnseenWrites && history.after ? applied(history.after, row, write) : row.after;
      history.assigned = union(history.assigned, write.assigned);
      history.unknown = union(union(stillUnknown(history.unknown, write), row.unknown ?? NONE), random);
      if (history.unknown.length > 0 && generated.length > 0)
        history.unknown = union(history.unknown, computedFrom(history.unknown, generated, table));
      if (!row.after) history.cause = write.cause;
      else if (write !== writes.at(-1))
        entryOf(byCurrentKey, rowIdentity(table, row.after), () => []).push(history);
    });
  }
  return histories;
}

/** A row with the cells that one write has assigned or changed. */
function applied(row: Row, { before, after }: RowChange, { assigned }: Write): Row | null {
  return after && after.map((cell, at) => (assigned.includes(at) || cell !== before![at] ? cell : row[at]!));
}

/** The unknown columns after a write: those that it left alone, and those that it computed from an unknown one. */
function stillUnknown(unknown: readonly number[], { assigned, sources }: Write): readonly number[] {
  if (unknown.length === 0) return unknown;
  return [
    ...unknown.filter((position) => !assigned.includes(position)),
    ...assigned.filter((position) => sources?.get(position)?.some((source) => unknown.includes(source))),
  ];
}

function computedFrom(unknown: readonly number[], generated: readonly number[], table: TableView): number[] {
  return generated.filter((position) =>
    table.columns[position]!.inputs.some((input) => unknown.includes(input)),
  );
}

function union(a: readonly number[], b: readonly number[]): readonly number[] {
  return a.length === 0 ? b : b.length === 0 ? a : [...new Set([...a, ...b])];
}

/** A row deleted and inserted again under the same key is one update. */
function* mergeReplaced(table: TableView, histories: History[]): Steps<History[]> {
  const inserted = yield* filterInSteps(histories, (row) => !row.before && row.after);
  if (inserted.length === 0) return histories;
  const deletions = yield* filterInSteps(histories, (row) => row.before && !row.after);
  if (deletions.length === 0) return histories;
  const deleted = groupBy(deletions, (row) => rowIdentity(table, row.before!));
  for (const row of inserted) {
    const replaced = deleted.get(rowIdentity(table, row.after!))?.pop();
    if (replaced) [row.before, replaced.before] = [replaced.before, null];
  }
  return histories;
}

function isChange(row: History): boolean {
  if (!row.before || !row.after) return row.before !== row.after;
  return row.after.some((_cell, position) => changesColumn(row, position));
}

function isSameCause(a: Cause, b: Cause): boolean {
  if (a.type === 'trigger' && b.type === 'trigger') return a.name === b.name && a.from === b.from;
  return a.type === 'cascade' && b.type === 'cascade' ? a.from === b.from : a.type === b.type;
}

function* toChangeSet(table: TableView, { rows, ...group }: HistoryGroup): Steps<ChangeSet> {
  const { action } = group;
  const isListed = table.columns.map(() => false);
  yield* forEachInSteps(action === 'delete' ? [] : rows, (row) => {
    // A hidden column is listed whenever it is assigned. Saying whether it changed would confirm a guess at its value.
    for (const at of row.assigned) isListed[at] ||= action === 'insert' || !table.columns[at]!.shown;
    if (action === 'update')
      for (let at = 0; at < isListed.length; at++) isListed[at] ||= changesColumn(row, at);
  });
  const columns = positionsWhere(table, (_column, at) => isListed[at]);
  const items = yield* mapInSteps(rows, ({ before, after, unknown }) =>
    after && unknown.length > 0 ? { before, after, unknown } : { before, after },
  );
  return { table, ...group, columns, items };
}
