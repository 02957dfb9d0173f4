import type { RowChange } from '../../plan/capture.js';
import { limitExceeded } from '../../plan/limits.js';
import { mapInSteps, paced } from '../../plan/pacing.js';
import { positionsWhere, type Row } from '../../plan/table.js';
import { PartitionMapping } from '../catalog/partitions.js';
import { inUtc, rowId, rowText, type Table } from '../catalog/table.js';
import type { SharedState } from '../predict/predictor.js';
import {
  hasHiddenCode,
  isShownByReturning,
  mayWriteMore,
  updatedColumns,
} from '../predict/writes/hidden-writes.js';
import type { Batch } from '../session/journal.js';
import type { CheckedStatement, Run } from '../session/run.js';
import { checkWrite } from '../session/triggers.js';
import { actionsOf, insertedColumns, targetOf, writeNode } from '../syntax/clauses.js';
import type { Result } from '../wire/pipeline.js';
import { parseRows, quote } from '../wire/sql.js';
import { unaccounted, type Audit } from './audit.js';
import { runAndConfirm, type Observed } from './confirmed-statement.js';

/** Runs one of the app's writes for real, adding each whole row (its image) to `RETURNING` to learn what changed. */
export class ObservedWrite {
  readonly #alias: string;
  readonly #updated: readonly number[];
  readonly #partitionMapping: PartitionMapping;

  constructor(
    private readonly run: Run,
    private readonly audit: Audit,
    private readonly state: SharedState,
    private readonly call: CheckedStatement,
    private readonly table: Table,
  ) {
    this.#alias = targetOf(call.statement).alias;
    this.#updated = updatedColumns(table, call.statement);
    this.#partitionMapping = new PartitionMapping(run.catalog, table);
  }

  async perform(): Promise<Observed> {
    const { run, table, call } = this;
    for (const action of actionsOf(call.statement)) checkWrite(run, table, action);
    const isShown = isShownByReturning(table, call.statement) && !(await hasHiddenCode(run, table, call));
    return isShown ? this.#byReturning() : this.#byPrediction();
  }

  async #byReturning(): Promise<Observed> {
    const { run, table, audit, call } = this;
    const send = (): Promise<Result> => this.#send({ withOldRow: this.#updated.length > 0 });
    const [sent, reconcile] = mayWriteMore(run.catalog, table, call)
      ? await audit.count(send)
      : [await send()];
    const batches = [
      this.#batchOf(await paced(mapInSteps(sent.rows, (row) => imagesIn(table, row.at(-1)!)))),
    ];
    reconcile?.({ batches });
    return { batches, result: withoutImages(sent) };
  }

  async #byPrediction(): Promise<Observed> {
    const { run, table, audit, state, call } = this;
    // A trigger that reads the statement's text must find what the app sent.
    const isVerbatim = (): boolean => run.catalog.anyRoutineMentions('current_query');
    let wasVerbatim = false;
    const observed = await runAndConfirm(run, audit, state, {
      predict: (predictor) => predictor.write(call),
      send: () => {
        wasVerbatim = isVerbatim();
        return wasVerbatim
          ? run.connection.query(call.statement.text, call.values)
          : this.#send({ withId: call.statement.type !== 'DeleteStmt' });
      },
      returned: async ({ stored }, { rows, rowCount }) => {
        const predicted = stored[0]!;
        if (predicted.rows.length !== rowCount) throw unaccounted(table.name);
        if (wasVerbatim || call.statement.type === 'DeleteStmt') return undefined;
        const images = this.#partitionMapping.rows(
          await paced(mapInSteps(rows, (row) => imagesIn(table, row.at(-1)!)[0]!)),
        );
        return { predicted, stored: images.map((row, at) => ({ row, id: rows[at]!.at(-2)! })) };
      },
    });
    return wasVerbatim ? observed : { ...observed, result: withoutImages(observed.result) };
  }

  /** Sends the write. `withOldRow` adds a subquery to `RETURNING`, which still sees each row as it was before. */
  async #send({ withOldRow = false, withId = false }): Promise<Result> {
    const { table, call, run } = this;
    const sameKey = table.key
      .map((at) => table.columns[at]!.name)
      .map((name) => `${quote('#old', name)} = ${quote(this.#alias, name)}`);
    const old = ` || coalesce((SELECT ${rowText(table, '#old')} FROM ${table.sql} AS "#old" WHERE ${sameKey.join(' AND ')}), '')`;
    const id = withId ? rowId(table, this.#alias) : 'NULL';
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
}

/** The last two fields are the row's id and images, which the app did not ask for. */
function withoutImages(sent: Result): Result {
  const fields = sent.fields.slice(0, -2);
  return { ...sent, fields, rows: fields.length > 0 ? sent.rows.map((row) => row.slice(0, -2)) : [] };
}

/** A row as it is now and, if it was asked for, as it was. The two share their equal cells, which halves their memory. */
function imagesIn(table: Table, text: string): Row[] {
  const images = parseRows(text).map((image) => inUtc(table, image));
  const [row, old] = images;
  return old ? [row!, old.map((cell, at) => (cell === row![at] ? row![at] : cell))] : images;
}
