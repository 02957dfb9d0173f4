import type { Action, Values } from 'nestjs-plannable';
import type { DataSource, EntityManager } from 'typeorm';
import type { Workload } from './workloads.js';

export interface DiffRow {
  readonly key: Values;
  readonly before: Values | null;
  readonly after: Values | null;
}

/** The part of a plan's group of changes that the baseline gives too. */
export interface DiffGroup {
  readonly table: string;
  readonly action: Action;
  readonly count: number;
  readonly rows: readonly DiffRow[];
}

type Row = Values & Readonly<{ id: number }>;
type RowsById = ReadonlyMap<number, Row>;

/**
 * The baseline: read the rows within the handler's reach, run it, read them again, and roll back.
 * Both reads share a snapshot, so that another transaction's commit cannot show up in the diff.
 */
export async function dryRun(dataSource: DataSource, workload: Workload): Promise<DiffGroup[]> {
  for (;;) {
    try {
      return await tryDryRun(dataSource, workload);
    } catch (error) {
      // A row that someone else has changed since the snapshot cannot be written.
      if ((error as { code?: string }).code !== '40001') throw error;
    }
  }
}

async function tryDryRun(dataSource: DataSource, { handle, reach }: Workload): Promise<DiffGroup[]> {
  const runner = dataSource.createQueryRunner();
  let before: RowsById[], after: RowsById[];
  try {
    await runner.startTransaction('REPEATABLE READ');
    before = await read(runner.manager, reach);
    await handle(runner.manager);
    after = await read(runner.manager, reach);
  } finally {
    if (runner.isTransactionActive) await runner.rollbackTransaction();
    await runner.release();
  }
  return Object.keys(reach).flatMap((table, at) => diff(table, before[at]!, after[at]!));
}

async function read(manager: EntityManager, reach: Workload['reach']): Promise<RowsById[]> {
  const tables: RowsById[] = [];
  for (const [table, condition] of Object.entries(reach)) {
    const rows = await manager.query<Row[]>(`SELECT * FROM ${table} WHERE ${condition}`);
    tables.push(new Map(rows.map((row) => [row.id, row])));
  }
  return tables;
}

function diff(table: string, before: RowsById, after: RowsById): DiffGroup[] {
  const changes: Record<Action, DiffRow[]> = { insert: [], update: [], delete: [] };
  for (const [id, old] of before) {
    const now = after.get(id);
    if (!now) {
      changes.delete.push({ key: { id }, before: old, after: null });
      continue;
    }
    const columns = Object.keys(old).filter((column) => old[column] !== now[column]);
    if (columns.length > 0)
      changes.update.push({ key: { id }, before: pick(old, columns), after: pick(now, columns) });
  }
  for (const [id, now] of after)
    if (!before.has(id)) changes.insert.push({ key: { id }, before: null, after: now });

  return Object.entries(changes)
    .filter(([, rows]) => rows.length > 0)
    .map(([action, rows]) => ({ table, action: action as Action, count: rows.length, rows }));
}

function pick(row: Row, columns: readonly string[]): Values {
  return Object.fromEntries(columns.map((column) => [column, row[column] ?? null]));
}
