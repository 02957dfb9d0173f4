import type { RowChange } from '../../plan/capture.js';
import { Budget, limitExceeded } from '../../plan/limits.js';
import { actionOf } from '../../plan/net-changes.js';
import { mapInSteps, paced } from '../../plan/pacing.js';
import type { Action } from '../../plan/plan.js';
import { positionsWhere, rowIdentity, type Row } from '../../plan/table.js';
import { PartitionMapping, partitionRootOf } from '../catalog/partitions.js';
import { inUtc, rowId, rowText, type Table } from '../catalog/table.js';
import type { Consequences } from '../predict/cascades/consequences.js';
import { Predictor } from '../predict/predictor.js';
import { recoverable } from '../predict/rewrite/recoverable.js';
import { isShownByReturning, mayWriteMore, updatedColumns } from '../predict/writes/hidden-writes.js';
import { Journal, type Batch } from '../session/journal.js';
import type { CheckedStatement, Run } from '../session/run.js';
import { checkWrite, type TriggerDeclaration } from '../session/triggers.js';
import { insertedColumns, targetOf, writeNode } from '../syntax/clauses.js';
import { isPredicted } from '../wire/errors.js';
import type { Result } from '../wire/pipeline.js';
import { parseRows, quote } from '../wire/sql.js';
import { unaccounted, type Audit } from './audit.js';
import { confirm, findTriggerUpdates } from './confirm.js';

/** Runs one of the app's writes for real, adding each whole row (its image) to `RETURNING` to learn what changed. */
export class ObservedWrite {
  readonly #alias: string;
  readonly #updated: readonly number[];
  readonly #partitionMapping: PartitionMapping;

  constructor(
    private readonly run: Run,
    private readonly audit: Audit,
    private readonly call: CheckedStatement,
    private readonly table: Table,
  ) {
    this.#alias = targetOf(call.statement).alias;
    this.#updated = updatedColumns(table, call.statement);
    this.#partitionMapping = new PartitionMapping(run.catalog, table);
  }

  async perform(): Promise<{ result: Result; batches: readonly Batch[] }> {
    const { run, table, audit, call } = this;
    const { oid } = partitionRootOf(run.catalog, table);
    run.writableTables.add(oid);
    const predicted = isShownByReturning(table, call.statement) ? undefined : await this.#predict();
    const send = (): Promise<Result> => this.#send({ withOldRow: !predicted && this.#updated.length > 0 });
    const [sent, reconcile] = mayWriteMore(run.catalog, table, call)
      ? await audit.count(send)
      : [await send()];

    const images = await paced(mapInSteps(sent.rows, (row) => imagesIn(table, row.at(-1)!)));
    const returned = images.map(([row]) => row!);
    const [direct, ...cascades] = predicted
      ? await confirm(run.connection, predicted.batches, this.#partitionMapping.rows(returned))
      : [this.#batchOf(images)];
    await audit.allow(this.#firedTriggers(direct!, cascades).flatMap(({ writes = [] }) => writes));

    const triggerUpdates = await this.#findTriggerUpdates(oid, sent, returned);
    const batches = [this.#withTriggerUpdates(direct!, triggerUpdates), ...cascades];
    const overlaps = new Map(predicted?.overlaps);
    overlaps.set(oid, (overlaps.get(oid) ?? 0) + triggerUpdates.length);
    reconcile?.({ batches, overlaps });

    // The last two fields are the row's id and images, which the app did not ask for.
    const fields = sent.fields.slice(0, -2);
    const rows = fields.length > 0 ? sent.rows.map((row) => row.slice(0, -2)) : [];
    return { batches, result: { ...sent, fields, rows } };
  }

  /** The written rows that a trigger has updated again, unless it is declared to write this table. */
  async #findTriggerUpdates(oid: number, sent: Result, returned: readonly Row[]): Promise<Row[]> {
    const { run, table, audit, call } = this;
    if (table.triggers.length === 0 || call.statement.type === 'DeleteStmt' || audit.allows(oid)) return [];
    const ids = sent.rows.map((row) => row.at(-2)!);
    return findTriggerUpdates(run.connection, table, ids, returned);
  }

  /** `RETURNING` shows neither cascades nor old keys, so such rows are predicted first and confirmed afterwards. */
  async #predict(): Promise<Consequences> {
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

  /** Sends the write. `withOldRow` adds a subquery to `RETURNING`, which still sees each row as it was before. */
  async #send({ withOldRow }: { withOldRow: boolean }): Promise<Result> {
    const { table, call, run } = this;
    const sameKey = table.key
      .map((at) => table.columns[at]!.name)
      .map((name) => `${quote('#old', name)} = ${quote(this.#alias, name)}`);
    const old = ` || coalesce((SELECT ${rowText(table, '#old')} FROM ${table.sql} AS "#old" WHERE ${sameKey.join(' AND ')}), '')`;
    const id = table.triggers.length > 0 ? rowId(table, this.#alias) : 'NULL';
    const added = `${id}, ${rowText(table, this.#alias)}${withOldRow ? old : ''}`;
    const text = `${call.statement.text}\n${writeNode(call.statement).returningClause ? ',' : 'RETURNING'} ${added}`;
    const { limits } = run.budget;
    const result = await run.connection.query({ text, values: call.values, maxBytes: 2 * limits.bytes });
    if (result.truncated) throw limitExceeded(limits, 'bytes');
    return result;
  }

  #batchOf(images: readonly Row[][]): Batch {
    const { table, call } = this;
    const rows = images.map(([row, old = null]): RowChange =>
      call.statement.type === 'DeleteStmt' ? { before: row!, after: null } : { before: old, after: row! },
    );
    const isListed = insertedColumns(call.statement);
    const inserted = positionsWhere(table, ({ name }, at) => isListed(name, at));
    const batch: Batch = { table, cause: { type: 'direct' }, rows, updated: this.#updated, inserted };
    return this.#partitionMapping.batch(batch);
  }

  #withTriggerUpdates(batch: Batch, triggerUpdates: readonly Row[]): Batch {
    if (triggerUpdates.length === 0) return batch;
    const { table } = batch;
    const byKey = new Map(
      this.#partitionMapping.rows(triggerUpdates).map((row) => [rowIdentity(table, row), row]),
    );
    const current = (row: Row): Row => byKey.get(rowIdentity(table, row)) ?? row;
    return { ...batch, rows: batch.rows.map((row) => ({ ...row, after: current(row.after!) })) };
  }

  #firedTriggers(direct: Batch, cascades: readonly Batch[]): TriggerDeclaration[] {
    const firedBy = (table: Table, { rows }: Batch, action: Action, assigned: readonly number[] = []) => {
      const anyRows = rows.some((row) => action === 'insert' || actionOf(row) === action);
      return checkWrite(this.run, table, { action, assigned, anyRows });
    };
    const { type } = this.call.statement;
    return [
      ...(type === 'InsertStmt' ? firedBy(this.table, direct, 'insert') : []),
      ...(type === 'DeleteStmt' ? firedBy(this.table, direct, 'delete') : []),
      ...(this.#updated.length > 0 ? firedBy(this.table, direct, 'update', this.#updated) : []),
      ...cascades.flatMap((batch) =>
        firedBy(batch.table, batch, batch.updated ? 'update' : 'delete', batch.updated),
      ),
    ];
  }
}

/** A row as it is now and, if it was asked for, as it was. The two share their equal cells, which halves their memory. */
function imagesIn(table: Table, text: string): Row[] {
  const images = parseRows(text).map((image) => inUtc(table, image));
  const [row, old] = images;
  return old ? [row!, old.map((cell, at) => (cell === row![at] ? row![at] : cell))] : images;
}
