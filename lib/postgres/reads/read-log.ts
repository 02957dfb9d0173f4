import { createHash } from 'node:crypto';
import type { Write } from '../../plan/capture.js';
import { forEachInSteps, mapInSteps, sortInSteps, type Steps } from '../../plan/pacing.js';
import type { Revision } from '../../plan/plan.js';
import type { Redactor } from '../../plan/redact/redactor.js';
import type { Cell, Row, TableView, ViewOf } from '../../plan/table.js';
import type { ClockTimes } from '../../plan/unknowns/clock-times.js';
import type { Catalog } from '../catalog/catalog.js';
import { callsAny, callsWriter, isRepeatable, readsRows } from '../catalog/volatility.js';
import type { CheckedStatement, NestedStatement, ReadResult, Run, WriteResult } from '../session/run.js';
import { applySettings, readSettings, type SettingValues } from '../session/settings.js';
import type { Statement } from '../syntax/statement.js';
import type { Connection } from '../wire/connection.js';
import type { Parameter, Result, Sql } from '../wire/pipeline.js';
import { TimeOrigins } from './time-origins.js';

const SAMPLED_ROWS = 20;

/** A statement that a preview ran, in a form that can be stored and run again. */
export interface Read {
  readonly text: string;
  readonly values: readonly (Cell | Readonly<{ base64: string }>)[];
  readonly types: readonly number[];
  readonly settings: SettingValues;
  readonly tables: readonly string[];
  /** A digest of the result. Null if the query cannot be repeated: only the writes that follow from it are checked. */
  readonly digest: string | null;
  readonly ignoredFields: readonly number[];
  /** The result was small enough for every row of it to be sampled. */
  readonly fullySampled: boolean;
  readonly locks: boolean;
  /** The query finds the rows that a write changed or copied from. It is verified in every isolation class. */
  readonly selection: boolean;
  readonly at: number;
}

/** The columns of a stored row that a query returned, among them its key. */
export interface SampledRow {
  readonly table: TableView;
  readonly row: Row;
}

interface Reading extends Pick<Read, 'settings' | 'tables' | 'locks' | 'selection'> {
  readonly sql: Sql;
  /** Given only if running the statement again must give the same. */
  readonly result: Result | undefined;
  readonly incidentalFields?: readonly number[];
}

/** What a preview read, each distinct statement once. */
export class ReadLog {
  readonly #times: TimeOrigins;
  readonly #reads = new Map<string, { read: Read; sample: SampledRow[] }>();
  readonly #takenRows: Reading[] = [];
  readonly #snapshotAt: number;

  constructor(
    private readonly run: Run,
    private readonly viewOf: ViewOf,
    times: ClockTimes,
    lag: number,
  ) {
    this.#times = new TimeOrigins(run.catalog, times);
    this.#snapshotAt = Date.now() - lag;
  }

  /** The reads, each with the revisions of the first rows that it gave. */
  redacted(redactor: Redactor): (Read & { revisions: Revision[] })[] {
    return [...this.#reads.values()].map(({ read, sample }) => ({
      ...read,
      revisions: sample.map(({ table, row }) => redactor.revision(table, row)),
    }));
  }

  /** Logs a query, or with no result a `LOCK TABLE`. */
  *record(
    { statement, values, parts, within }: CheckedStatement,
    settings: SettingValues,
    result?: ReadResult,
  ): Steps {
    const { catalog, budget } = this.run;
    const locks =
      !result ||
      // Execution takes a lock by running its query ahead of the handler, which would make a function's writes twice.
      (!callsWriter(catalog, parts) &&
        (parts.some(({ references }) => references.locksRows) ||
          callsAny(catalog, parts, 'lock', 'try lock')));
    if (!locks && !readsRows(catalog, parts)) return;
    const size = yield* this.#add({
      sql: { text: statement.text, values, types: within?.parameterTypes ?? [] },
      settings,
      locks,
      selection: false,
      tables: this.#tablesIn(parts),
      result: !result?.sawPending && isRepeatable(catalog, parts) ? result : undefined,
    });
    budget.spend('bytes', size);
  }

  /** Logs a query of the handler's, and notes the values that it gave. */
  *recordQuery(call: CheckedStatement, settings: SettingValues, result: ReadResult): Steps {
    yield* this.record(call, settings, result);
    yield* this.#times.read(call, result);
  }

  /** The rows that a write copies from count as a read. Those that it takes are kept for `includeTakenRows`. */
  *recordWrite(
    call: CheckedStatement,
    settings: SettingValues,
    result: WriteResult,
    writes: readonly Write[],
  ): Steps {
    const { takenRows = [], copied } = result;
    const copiesUnchecked = copied === 'unchecked';
    yield* this.#times.written(call, writes, { copiesUnchecked });
    yield* this.#times.read(call, result);
    yield* this.#recordCopied(call, settings, result);
    for (const { table, ...taken } of takenRows)
      this.#takenRows.push({ ...taken, settings, tables: [table.name], locks: false, selection: true });
  }

  /** Logs the statements of triggers and functions, each under the settings that its function had. */
  *recordNested(statements: readonly NestedStatement[], outer: SettingValues): Steps {
    for (const [at, statement] of statements.entries()) {
      const [{ call }, settings] = [statement, { ...outer, ...statement.settings }];
      if ('read' in statement) yield* this.record(call, settings, statement.read);
      else if ('locks' in statement) yield* this.record(call, settings);
      else yield* this.#recordCopied(call, settings, statement.written);
      // An expression gives back what it was given, which is no sign that the value was stored.
      if ('read' in statement && readsRows(this.run.catalog, call.parts))
        yield* this.#times.read(call, statement.read);
      if (at % 32 === 31) yield;
    }
  }

  /**
   * Has the rows that writes took checked ahead of the handler too. The comparison after it would catch their
   * moving, so this is worth its cost only where the handler does something that a rollback does not undo.
   */
  *includeTakenRows(): Steps {
    for (const taken of this.#takenRows) yield* this.#add(taken);
  }

  forgetTakenRows(): void {
    this.#takenRows.length = 0;
  }

  *#recordCopied({ parts }: CheckedStatement, settings: SettingValues, { copied }: WriteResult): Steps {
    if (!copied || copied === 'unchecked') return;
    const size = yield* this.#add({
      ...copied,
      settings,
      tables: this.#tablesIn(parts),
      locks: false,
      selection: true,
    });
    this.run.budget.spend('bytes', size);
  }

  /** Logs a read unless it is logged already, and returns the bytes that this added. */
  *#add({
    sql: { text, values = [], types = [] },
    result,
    incidentalFields = [],
    ...facts
  }: Reading): Steps<number> {
    const stored = values.map((value) =>
      Buffer.isBuffer(value) ? { base64: value.toString('base64') } : value,
    );
    const key = text + JSON.stringify([stored, facts.settings, !result]);
    if (this.#reads.has(key)) return 0;
    const ignoredFields = result ? [...incidentalFields, ...this.#ignoredFields(result)] : [];
    const read: Read = {
      ...facts,
      text,
      values: stored,
      types,
      digest: result ? yield* digestOf(result, ignoredFields) : null,
      ignoredFields,
      fullySampled: (result?.rows.length ?? 0) < SAMPLED_ROWS,
      at: this.#snapshotAt,
    };
    this.#reads.set(key, { read, sample: result ? sampleOf(this.run.catalog, result, this.viewOf) : [] });
    return key.length;
  }

  #tablesIn(parts: readonly Statement[]): string[] {
    const names = parts.flatMap(({ references }) => references.relations.map(({ name }) => name));
    return [...new Set(names.flatMap((name) => this.run.catalog.relation(name)?.table?.name ?? []))];
  }

  #ignoredFields({ fields }: Result): number[] {
    return fields.flatMap(({ tableID, columnID }, at) => {
      const table = this.run.catalog.relation(tableID)?.table;
      const position = table?.columns.findIndex(({ number }) => number === columnID) ?? -1;
      return table && this.viewOf(table).columns[position]?.ignored ? [at] : [];
    });
  }
}

/** Rows are digested as a multiset, since an unrelated update can reorder a query that asks for no order. */
export function* digestOf({ rows }: Result, ignoredFields: readonly number[]): Steps<string> {
  const kept = (row: Row): Row =>
    ignoredFields.length === 0 ? row : row.filter((_cell, at) => !ignoredFields.includes(at));
  const lines = yield* mapInSteps(rows, (row) => JSON.stringify(kept(row)));
  const hash = createHash('sha256');
  yield* forEachInSteps(yield* sortInSteps(lines), (line) => hash.update(line));
  return hash.digest('base64url');
}

/** The first rows of each table whose whole key a result holds. */
export function sampleOf(catalog: Catalog, { fields, rows }: Result, viewOf: ViewOf): SampledRow[] {
  return [...new Set(fields.map(({ tableID }) => tableID))].flatMap((oid) => {
    const table = catalog.relation(oid)?.table;
    if (!table?.key.length) return [];
    const places = table.columns.map(({ number }) =>
      fields.findIndex(({ tableID, columnID }) => tableID === oid && columnID === number),
    );
    return rows
      .slice(0, SAMPLED_ROWS)
      .map((row) => ({ table: viewOf(table), row: places.map((at) => row[at] ?? null) }))
      .filter(({ row }) => table.key.every((at) => row[at] !== null));
  });
}

/** Runs reads again, in one round trip, each under the settings that it had. */
export async function rerun(connection: Connection, reads: readonly Read[]): Promise<Result[]> {
  const names = [...new Set(reads.flatMap(({ settings }) => Object.keys(settings)))];
  const original = names.length > 0 ? await readSettings(connection, names) : {};
  return Promise.all(
    reads.map(({ text, values, types, settings }) => {
      const parameters = values.map((value): Parameter =>
        typeof value === 'object' && value ? Buffer.from(value.base64, 'base64') : value,
      );
      applySettings(connection, settings);
      const result = connection.query({ text, values: parameters, types });
      const before = Object.fromEntries(Object.keys(settings).map((name) => [name, original[name]!]));
      applySettings(connection, before);
      return result;
    }),
  );
}
