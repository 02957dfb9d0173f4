import { stale } from '../../plan/compare/explain.js';
import { paced } from '../../plan/pacing.js';
import type { Revision } from '../../plan/plan.js';
import { PlanError, type Conflict } from '../../plan/problem.js';
import type { Redactor } from '../../plan/redact/redactor.js';
import type { ViewOf } from '../../plan/table.js';
import { readByKey } from '../observe/find-rows.js';
import type { Run } from '../session/run.js';
import { withSettings } from '../session/settings.js';
import type { ExecutionInputs } from '../store/execution-inputs.js';
import { parse } from '../syntax/statement.js';
import { isTransient, sqlState } from '../wire/errors.js';
import type { Result } from '../wire/pipeline.js';
import { digestOf, rerun, sampleOf } from './read-log.js';

const ROW_CONFLICTS = {
  changed: 'changed after the preview',
  disappeared: 'no longer matches a query that the plan depends on',
  appeared: 'now matches a query that the plan depends on',
} as const;

type StoredRead = ExecutionInputs['reads'][number];

/** A handler that asks for a snapshot and starts with `LOCK TABLE` counts on seeing what the last holder committed. */
export function locksBeforeSnapshot({ reads, wantsSnapshot }: ExecutionInputs): string[] {
  if (!wantsSnapshot) return [];
  const locking = reads.filter(({ locks }) => locks);
  const end = locking.findIndex(
    ({ text, settings }) => parse(text).type !== 'LockStmt' || 'search_path' in settings,
  );
  return locking.slice(0, end < 0 ? undefined : end).map(({ text }) => text);
}

/** Takes the locks that the handler asked for, and then locks the rows that the plan changes. */
export async function takeLocks(
  { connection, catalog }: Run,
  { reads, capture, writableTables }: ExecutionInputs,
): Promise<void> {
  const locking = reads.filter(({ locks }) => locks);
  await rerun(connection, locking).catch(staleIfBroken);
  await catalog.resolve(writableTables);
  const tables = writableTables.flatMap((oid) => catalog.relation(oid)?.table ?? []);
  for (const { table: planned, action, items } of capture.changes) {
    const table = tables.find(({ name }) => name === planned.name);
    if (action === 'insert' || !table?.key.length || table.columns.length !== planned.columns.length)
      continue;
    const rows = items.map(({ before }) => before!);
    // Row security may show these rows only under the handler's role and settings.
    await withSettings(connection, locking.at(-1)!.settings, () =>
      readByKey(connection, table, rows, 'FOR NO KEY UPDATE'),
    );
  }
}

/** Refuses the plan unless every read still gives what it gave. */
export async function verifyReads(
  run: Run,
  reads: ExecutionInputs['reads'],
  redactor: Redactor,
  viewOf: ViewOf,
): Promise<void> {
  const checked = reads.filter(({ digest }) => digest !== null);
  const results = await rerun(run.connection, checked).catch(staleIfBroken);
  const moved: Readonly<{ read: StoredRead; result: Result }>[] = [];
  for (const [at, read] of checked.entries())
    if ((await paced(digestOf(results[at]!, read.ignoredFields))) !== read.digest)
      moved.push({ read, result: results[at]! });
  if (moved.length === 0) return;

  await run.catalog.resolve(moved.flatMap(({ result }) => result.fields.map(({ tableID }) => tableID)));
  const revisionsIn = (result: Result): Revision[] =>
    sampleOf(run.catalog, result, viewOf).map(({ table, row }) => redactor.revision(table, row));
  const conflicts = moved.flatMap(({ read, result }) => conflictsOf(read, revisionsIn(result)));
  throw new PlanError(
    stale([...new Map(conflicts.map((conflict) => [conflict.message, conflict])).values()]),
  );
}

export function staleIfBroken(error: unknown): never {
  if (isTransient(error) || !/^(42|22|21)/.test(sqlState(error) ?? '')) throw error;
  throw new PlanError(
    stale([{ resource: 'schema', reason: 'changed', message: 'A read of the plan now fails.' }]),
  );
}

/** Describes a read whose result has changed: by row where the sampled rows can tell, and otherwise by table. */
function conflictsOf({ revisions, tables, fullySampled }: StoredRead, now: readonly Revision[]): Conflict[] {
  const byResource = (list: readonly Revision[]): Map<string, string> =>
    new Map(
      list
        .filter(({ resource }) => resource.includes('/'))
        .map(({ resource, revision }) => [resource, revision]),
    );
  const [before, after] = [byResource(revisions), byResource(now)];
  const rows = [...new Set([...before.keys(), ...after.keys()])].flatMap((resource): Conflict[] => {
    if (before.get(resource) === after.get(resource)) return [];
    const reason = !before.has(resource) ? 'appeared' : after.has(resource) ? 'changed' : 'disappeared';
    // A row that is in only one of two partial samples may just have changed places.
    if (reason !== 'changed' && !fullySampled) return [];
    return [{ resource, reason, message: `${resource} ${ROW_CONFLICTS[reason]}.` }];
  });
  if (rows.length > 0) return rows;
  return (tables.length > 0 ? tables : ['query']).map((resource) => ({
    resource,
    reason: 'changed',
    message: `A query on ${resource} that the plan depends on now gives other rows.`,
  }));
}
