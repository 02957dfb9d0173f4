import { Budget, limitExceeded } from '../../plan/limits.js';
import { actionOf } from '../../plan/net-changes.js';
import type { Action } from '../../plan/plan.js';
import { positionsWhere, type Row } from '../../plan/table.js';
import { affectedBy, inUtc, positionsNamed, positionsOf, rowText, type Table } from '../catalog/table.js';
import { Journal, type Batch } from '../journal.js';
import { wholeOf, Widening } from '../partitions.js';
import type { Result } from '../pipeline.js';
import { changesRows } from '../predict/cascade.js';
import { Predictor, writtenTable } from '../predict/predictor.js';
import type { Call, Engine, Run } from '../run.js';
import { parseRows, quote } from '../sql.js';
import { insertedColumns, setTargets, targetOf, writeNode } from '../syntax/clauses.js';
import { vetWrite } from '../triggers.js';
import { callsAny } from '../volatility.js';
import { Audit, type Accounted } from './audit.js';
import { confirm } from './confirm.js';

const INITIALLY_DEFERRED = `
  SELECT string_agg(DISTINCT format('%s.%I', connamespace::regnamespace, conname), ', ')
  FROM pg_constraint WHERE condeferred AND has_schema_privilege(connamespace, 'USAGE')`;

/** Runs statements for real, and learns from the server what each one changed. */
export class Observer implements Engine {
  readonly audit: Audit;
  /** Something may be waiting for the end of the app's transaction. */
  #unsettled = false;
  #initiallyDeferred: string | null | undefined;

  constructor(
    private readonly run: Run,
    private readonly journal: Journal,
  ) {
    this.audit = new Audit(run);
  }

  async read({ statement, values, parts }: Call): Promise<Result> {
    const send = (): Promise<Result> => this.run.connection.query(statement.text, values);
    return callsAny(this.run.catalog, parts, 'user volatile') ? this.#writingNothing(send) : send();
  }

  async write(call: Call): Promise<Result> {
    const { catalog, connection } = this.run;
    // The server has the right words for a table that does not exist.
    if (!catalog.relation(targetOf(call.statement).name))
      return connection.query(call.statement.text, call.values);
    const table = writtenTable(this.run, call);
    const updated = positionsNamed(
      table,
      setTargets(call.statement).map(({ name }) => name!),
    );
    const { result, batches } = isSelfEvident(table, call, updated)
      ? await this.#writePlainly(call, table, updated)
      : await this.#writeForeseen(call, table, updated);
    for (const batch of batches) {
      this.journal.record(batch);
      const { indexes, outgoing, incoming, triggers } = batch.table;
      this.#unsettled ||=
        triggers.length > 0 || [...indexes, ...outgoing, ...incoming].some(({ deferred }) => deferred);
    }
    return result;
  }

  async lockTables({ statement }: Call): Promise<void> {
    await this.run.connection.query(statement.text);
  }

  async setConstraints({ statement }: Call): Promise<void> {
    this.#unsettled = true;
    await this.#writingNothing(() => this.run.connection.query(statement.text));
  }

  async settle(): Promise<void> {
    if (!this.#unsettled) return;
    const { connection } = this.run;
    await this.#writingNothing(() => connection.query('SET CONSTRAINTS ALL IMMEDIATE'));
    this.#unsettled = false;
    // No statement puts constraints back to their defaults, so the deferred ones are named.
    if (this.#initiallyDeferred === undefined)
      this.#initiallyDeferred = (await connection.query(INITIALLY_DEFERRED)).rows[0]![0];
    if (this.#initiallyDeferred) connection.defer(`SET CONSTRAINTS ${this.#initiallyDeferred} DEFERRED`);
  }

  checkpoint(): () => void {
    const unsettled = this.#unsettled;
    return () => void (this.#unsettled ||= unsettled);
  }

  /** `RETURNING` gives the new row, and a subquery, which still sees the statement's snapshot, gives the old one. */
  async #writePlainly(
    call: Call,
    table: Table,
    updated: readonly number[],
  ): Promise<{ result: Result; batches: Batch[] }> {
    const { alias } = targetOf(call.statement);
    const sameKey = table.key
      .map((at) => table.columns[at]!.name)
      .map((name) => `${quote('#old', name)} = ${quote(alias, name)}`);
    const old = `coalesce((SELECT ${rowText(table, '#old')} FROM ${table.sql} AS "#old" WHERE ${sameKey.join(' AND ')}), '')`;
    const send = (): Promise<Result> =>
      this.#send(call, rowText(table, alias) + (updated.length > 0 ? ` || ${old}` : ''));

    this.run.footprint.add(wholeOf(this.run.catalog, table).oid);
    const mayWriteMore = table.triggers.length > 0 || callsAny(this.run.catalog, call.parts, 'user volatile');
    const [sent, reconcile] = mayWriteMore ? await this.audit.count(send) : [await send()];
    const deletes = call.statement.type === 'DeleteStmt';
    const rows = imagesOf(table, sent).map(([row, before = null]) =>
      deletes ? { before: row!, after: null } : { before, after: row! },
    );
    const listed = insertedColumns(call.statement);
    const inserted = positionsWhere(table, ({ name }, at) => listed(name, at));
    const batches = [
      new Widening(this.run.catalog, table).batch({
        table,
        cause: { type: 'direct' },
        rows,
        updated,
        inserted,
      }),
    ];
    await this.#account(call, table, updated, { batches }, reconcile);
    return { result: withoutImages(sent), batches };
  }

  /** Cascades and key changes leave no trace in `RETURNING`, so the rows are found first and confirmed after. */
  async #writeForeseen(
    call: Call,
    table: Table,
    updated: readonly number[],
  ): Promise<{ result: Result; batches: Batch[] }> {
    const budget = new Budget(this.run.budget.limits);
    const { batches: foreseen, overlaps } = await new Predictor(
      { ...this.run, budget },
      new Journal(budget),
    ).foresee(call);
    const [sent, reconcile] = await this.audit.count(() =>
      this.#send(call, rowText(table, targetOf(call.statement).alias)),
    );
    const widening = new Widening(this.run.catalog, table);
    const batches = await confirm(
      this.run.connection,
      foreseen,
      imagesOf(table, sent).map(([row]) => widening.row(row!)),
    );
    await this.#account(call, table, updated, { batches, overlaps }, reconcile);
    return { result: withoutImages(sent), batches };
  }

  async #send({ statement, values }: Call, images: string): Promise<Result> {
    const { connection, budget } = this.run;
    const text = `${statement.text}\n${writeNode(statement).returningClause ? ',' : 'RETURNING'} ${images}`;
    const result = await connection.query({ text, values, maxBytes: 2 * budget.limits.bytes });
    if (result.truncated) throw limitExceeded(budget.limits, 'bytes');
    return result;
  }

  async #account(
    { statement }: Call,
    target: Table,
    assigned: readonly number[],
    accounted: Accounted,
    reconcile?: (accounted: Accounted) => void,
  ): Promise<void> {
    const declarations = accounted.batches.flatMap(({ table, cause, rows, updated = [] }) => {
      const direct = cause.type === 'direct';
      const inserts = direct && statement.type === 'InsertStmt';
      const actions: Action[] = updated.length > 0 ? ['update'] : inserts ? [] : ['delete'];
      return [...actions, ...(inserts ? ['insert' as const] : [])].flatMap((action) => {
        const anyRows = rows.some((row) => action === 'insert' || actionOf(row) === action);
        return vetWrite(this.run, direct ? target : table, {
          action,
          assigned: direct ? assigned : updated,
          anyRows,
        });
      });
    });
    await this.audit.allow(declarations.flatMap(({ writes = [] }) => writes));
    reconcile?.(accounted);
  }

  async #writingNothing(send: () => Promise<Result>): Promise<Result> {
    const [result, reconcile] = await this.audit.count(send);
    reconcile({ batches: [] });
    return result;
  }
}

/** Whether a statement's own rows are all that it changes, and keep the key by which their old versions are found. */
function isSelfEvident(table: Table, { statement }: Call, updated: readonly number[]): boolean {
  if (statement.type === 'DeleteStmt') return !table.incoming.some(({ onDelete }) => changesRows(onDelete));
  if (updated.length === 0) return true;
  const followed = table.incoming.filter(({ onUpdate }) => changesRows(onUpdate));
  const keys = [...table.key, ...followed.flatMap(({ parentColumns }) => positionsOf(table, parentColumns))];
  return table.key.length > 0 && !affectedBy(table, updated).some((at) => keys.includes(at));
}

function imagesOf(table: Table, { rows }: Result): Row[][] {
  return rows.map((row) => parseRows(row.at(-1)!).map((image) => inUtc(table, image)));
}

function withoutImages(result: Result): Result {
  const fields = result.fields.slice(0, -1);
  return { ...result, fields, rows: fields.length > 0 ? result.rows.map((row) => row.slice(0, -1)) : [] };
}
