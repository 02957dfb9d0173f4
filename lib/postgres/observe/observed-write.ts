import type { RowChange } from '../../plan/capture.js';
import { Budget, limitExceeded } from '../../plan/limits.js';
import { actionOf } from '../../plan/net-changes.js';
import type { Action } from '../../plan/plan.js';
import { identify, positionsWhere, type Row } from '../../plan/table.js';
import { PartitionMapping, wholeOf } from '../catalog/partitions.js';
import { inUtc, rowId, rowText, type Table } from '../catalog/table.js';
import type { Consequences } from '../predict/cascades/consequences.js';
import { Predictor } from '../predict/predictor.js';
import { recoverable } from '../predict/rewrite/recoverable.js';
import { isSelfEvident, mayWriteMore, updatedColumns } from '../predict/writes/reach.js';
import { Journal, type Batch } from '../session/journal.js';
import type { CheckedStatement, Run } from '../session/run.js';
import { checkWrite, type TriggerDeclaration } from '../session/triggers.js';
import { insertedColumns, targetOf, writeNode } from '../syntax/clauses.js';
import { isPredicted } from '../wire/errors.js';
import type { Result } from '../wire/pipeline.js';
import { parseRows, quote } from '../wire/sql.js';
import { unaccounted, type Audit } from './audit.js';
import { confirm, findRewritten } from './confirm.js';

/** One of the app's writes, run for real with its rows' images added to `RETURNING`. */
export class ObservedWrite {
  readonly #alias: string;
  readonly #updated: readonly number[];
  readonly #widening: PartitionMapping;

  constructor(
    private readonly run: Run,
    private readonly audit: Audit,
    private readonly call: CheckedStatement,
    private readonly table: Table,
  ) {
    this.#alias = targetOf(call.statement).alias;
    this.#updated = updatedColumns(table, call.statement);
    this.#widening = new PartitionMapping(run.catalog, table);
  }

  async perform(): Promise<{ result: Result; batches: readonly Batch[] }> {
    const { run, table, audit, call } = this;
    const { oid } = wholeOf(run.catalog, table);
    run.writableTables.add(oid);
    const foreseen = isSelfEvident(table, call.statement) ? undefined : await this.#foresee();
    const send = (): Promise<Result> => this.#send({ withOldRow: !foreseen && this.#updated.length > 0 });
    const [sent, reconcile] = mayWriteMore(run.catalog, table, call)
      ? await audit.count(send)
      : [await send()];

    const images = sent.rows.map((row) => parseRows(row.at(-1)!).map((image) => inUtc(table, image)));
    const returned = images.map(([row]) => row!);
    const [direct, ...cascades] = foreseen
      ? await confirm(
          run.connection,
          foreseen.batches,
          returned.map((row) => this.#widening.row(row)),
        )
      : [this.#batchOf(images)];
    await audit.allow(this.#firedTriggers(direct!, cascades).flatMap(({ writes = [] }) => writes));

    const mayRewrite =
      table.triggers.length > 0 && call.statement.type !== 'DeleteStmt' && !audit.allows(oid);
    const rewritten = mayRewrite
      ? await findRewritten(
          run.connection,
          table,
          sent.rows.map((row) => row.at(-2)!),
          returned,
        )
      : new Map<number, Row>();
    const batches = [this.#withRewritten(direct!, [...rewritten.values()]), ...cascades];
    reconcile?.({
      batches,
      overlaps: new Map(foreseen?.overlaps).set(oid, (foreseen?.overlaps.get(oid) ?? 0) + rewritten.size),
    });

    const fields = sent.fields.slice(0, -2);
    return {
      batches,
      result: { ...sent, fields, rows: fields.length > 0 ? sent.rows.map((row) => row.slice(0, -2)) : [] },
    };
  }

  /** Cascades and key changes leave no trace in `RETURNING`, so their rows are found first and confirmed after. */
  async #foresee(): Promise<Consequences> {
    const budget = new Budget(this.run.budget.limits);
    const predictor = new Predictor({ ...this.run, budget }, new Journal(budget));
    try {
      return await recoverable(this.run.connection, () => predictor.predictRows(this.call));
    } catch (error) {
      if (!isPredicted(error)) throw error;
      // The statement is about to fail, and the app gets the server's own error.
      await this.#send({ withOldRow: false });
      throw unaccounted(this.table.name);
    }
  }

  /** A subquery in `RETURNING` still sees the statement's snapshot, and so the old row. */
  async #send({ withOldRow }: { withOldRow: boolean }): Promise<Result> {
    const { table, call, run } = this;
    const sameKey = table.key
      .map((at) => table.columns[at]!.name)
      .map((name) => `${quote('#old', name)} = ${quote(this.#alias, name)}`);
    const old = ` || coalesce((SELECT ${rowText(table, '#old')} FROM ${table.sql} AS "#old" WHERE ${sameKey.join(' AND ')}), '')`;
    const id = table.triggers.length > 0 ? rowId(table, this.#alias) : 'NULL';
    const added = `${id}, ${rowText(table, this.#alias)}${withOldRow ? old : ''}`;
    const text = `${call.statement.text}\n${writeNode(call.statement).returningClause ? ',' : 'RETURNING'} ${added}`;
    const result = await run.connection.query({
      text,
      values: call.values,
      maxBytes: 2 * run.budget.limits.bytes,
    });
    if (result.truncated) throw limitExceeded(run.budget.limits, 'bytes');
    return result;
  }

  #batchOf(images: readonly Row[][]): Batch {
    const { table, call } = this;
    const rows = images.map(([row, old = null]): RowChange =>
      call.statement.type === 'DeleteStmt' ? { before: row!, after: null } : { before: old, after: row! },
    );
    const isListed = insertedColumns(call.statement);
    const inserted = positionsWhere(table, ({ name }, at) => isListed(name, at));
    return this.#widening.batch({ table, cause: { type: 'direct' }, rows, updated: this.#updated, inserted });
  }

  #withRewritten(batch: Batch, rewritten: readonly Row[]): Batch {
    if (rewritten.length === 0) return batch;
    const { table } = batch;
    const byKey = new Map(
      rewritten.map((row) => this.#widening.row(row)).map((row) => [identify(table, row), row]),
    );
    return {
      ...batch,
      rows: batch.rows.map((row) => ({ ...row, after: byKey.get(identify(table, row.after!)) ?? row.after })),
    };
  }

  #firedTriggers(direct: Batch, cascades: readonly Batch[]): TriggerDeclaration[] {
    const vet = (
      table: Table,
      { rows }: Batch,
      action: Action,
      assigned: readonly number[],
    ): TriggerDeclaration[] =>
      checkWrite(this.run, table, {
        action,
        assigned,
        anyRows: rows.some((row) => action === 'insert' || actionOf(row) === action),
      });
    const { type } = this.call.statement;
    return [
      ...(type === 'UpdateStmt'
        ? []
        : vet(this.table, direct, type === 'InsertStmt' ? 'insert' : 'delete', [])),
      ...(this.#updated.length > 0 ? vet(this.table, direct, 'update', this.#updated) : []),
      ...cascades.flatMap((batch) =>
        vet(batch.table, batch, batch.updated ? 'update' : 'delete', batch.updated ?? []),
      ),
    ];
  }
}
