import { unsupported } from '../../../plan/issue.js';
import { differsIn } from '../../../plan/table.js';
import { partitionRootOf } from '../../catalog/partitions.js';
import type { Table } from '../../catalog/table.js';
import { updatableView, withViewDefaults } from '../../catalog/updatable-view.js';
import type { CheckedStatement, Run, WriteResult } from '../../session/run.js';
import { actionsOf, targetOf, writtenNames } from '../../syntax/clauses.js';
import { parse } from '../../syntax/statement.js';
import type { Parameter } from '../../wire/pipeline.js';
import { findMutualCollisions } from '../constraints/collisions.js';
import { rowsToCheck } from '../constraints/row-constraints.js';
import { describeOnce } from '../description.js';
import { rowsAfter, rowsBefore, type PredictedBatch, type Prediction } from '../prediction.js';
import { StatementTriggers } from '../triggers/statement-triggers.js';
import { readCopiedRows } from './copied-rows.js';
import { predictInsert } from './insert.js';
import { predictModify } from './modify.js';
import { returnedRows } from './returning.js';
import { storeRows, type StoredWrite } from './store-rows.js';
import { checkOptions } from './through-view.js';
import { resolveConflicts } from './upsert.js';
import { WriteStatement, type DirectChanges } from './write.js';

/** The rows that a write offers to its table, and what it copied them from. */
export type Proposal = DirectChanges & Pick<WriteResult, 'copied'>;

/**
 * One statement, as the plain writes that it comes to: one for most, and several for `MERGE` or for writes inside
 * `WITH`. They all read one snapshot, and their foreign keys and `AFTER` triggers wait for the last of them.
 */
export class Command {
  readonly stored: StoredWrite[] = [];
  readonly triggers = new StatementTriggers();
  readonly #snapshot: number;

  constructor(readonly prediction: Prediction) {
    this.#snapshot = prediction.overlay.now;
  }

  /** A statement that does part of the work of `whole`. It has the same parameters, and then `added`. */
  async part(
    whole: CheckedStatement,
    text: string,
    added: readonly Parameter[] = [],
  ): Promise<CheckedStatement> {
    const { parameterTypes } = await describeOnce(this.prediction, whole);
    const statement = parse(text);
    return {
      statement,
      values: [...whole.values, ...added],
      parts: await this.prediction.catalog.resolveStatement(statement, ...writtenNames(statement)),
      within: { parameterTypes, snapshot: this.#snapshot },
    };
  }

  /** Finds the table that a statement writes, through any views. */
  async open(call: CheckedStatement): Promise<WriteStatement> {
    const { prediction } = this;
    const view = await updatableView(prediction, targetOf(call.statement).name, actionsOf(call.statement));
    const description = await describeOnce(prediction, call);
    const table = view ? withViewDefaults(view) : writtenTable(prediction, call);
    if ((view || call.within) && !(await prediction.catalog.isReadable(table)))
      throw unsupported(
        `A write to ${table.name}, which the app's role may not read,`,
        'Grant SELECT on it.',
      );
    return new WriteStatement(prediction, table, call, description, view);
  }

  /** Stores the rows of an `INSERT`, an `UPDATE` or a `DELETE`. */
  async write(call: CheckedStatement): Promise<WriteResult> {
    const write = await this.open(call);
    const proposed = await this.propose(write);
    this.#refuseSecondChange(proposed.batch);
    await this.triggers.begin(this.prediction, {
      table: write.table,
      actions: actionsOf(call.statement),
      updated: write.updated,
    });
    const { named } = await this.store(write, proposed.batch);
    return {
      command: call.statement.type.slice(0, -'Stmt'.length).toUpperCase(),
      rowCount: named.rows.length,
      fields: write.description.fields,
      rows: await returnedRows(write, proposed, named),
      copied: proposed.copied,
    };
  }

  /** With `keepsRepeats`, a row that a join matches several times is there each time. */
  async propose(write: WriteStatement, { keepsRepeats = false } = {}): Promise<Proposal> {
    const isInsert = write.call.statement.type === 'InsertStmt';
    const changes = await (isInsert ? predictInsert(write) : predictModify(write, keepsRepeats));
    return {
      ...changes,
      copied: this.prediction.checksConstraints ? await readCopiedRows(write) : undefined,
    };
  }

  async store(write: WriteStatement, proposed: PredictedBatch): Promise<StoredWrite> {
    const resolve = async (inner: Prediction, offered: PredictedBatch): Promise<PredictedBatch> => {
      const batch = write.node.onConflictClause ? await resolveConflicts(inner, write, offered) : offered;
      await checkOptions(inner, write, batch);
      return batch;
    };
    const statement = { actions: actionsOf(write.call.statement), snapshot: write.snapshot };
    const stored = await storeRows(this.prediction, proposed, statement, resolve);
    this.stored.push(stored);
    return stored;
  }

  /** Refuses a write that needs a unique value which one of `others`, whose rows mingle with its own, gives up. */
  async refuseHandover(others: readonly StoredWrite[], { batch }: StoredWrite): Promise<void> {
    const { table } = batch;
    const earlier = others.flatMap((other) => (other.batch.table.oid === table.oid ? other.batch.rows : []));
    if (!this.prediction.checksConstraints) return;
    for (const index of table.indexes.filter(({ deferrable }) => !deferrable)) {
      const freed = earlier.filter(
        ({ before, after }) => before && (!after || differsIn(index.columns, before, after)),
      );
      const taken = freed.length > 0 ? rowsToCheck(batch, index.columns) : [];
      if (taken.length === 0) continue;
      const rows = [...rowsBefore(freed), ...rowsAfter(taken)];
      if ((await findMutualCollisions(this.prediction, table, index, rows)).size === 0) continue;
      throw unsupported(
        `A statement in which one part takes a value that another gives up in ${index.name}, and which so depends on row order,`,
        'Make the constraint DEFERRABLE, or send each write as a statement of its own.',
      );
    }
  }

  #refuseSecondChange({ table, rows }: PredictedBatch): void {
    const { overlay, catalog } = this.prediction;
    if (this.stored.length === 0) return;
    const whole = partitionRootOf(catalog, table);
    if (rows.some(({ id, before }) => before && (overlay.get(whole, id)?.order ?? -1) >= this.#snapshot)) {
      throw unsupported(
        `A statement in which two parts change one row of ${table.name}`,
        'PostgreSQL would make only one of the changes, and does not say which. Send each write as a statement of its own.',
      );
    }
  }
}

export function writtenTable({ catalog }: Run, { statement }: CheckedStatement): Table {
  const { name } = targetOf(statement);
  const table = catalog.relation(name)?.table;
  if (!table) throw unsupported(`A write to ${name}, which is not a table,`, 'Write to the table behind it.');
  return table;
}
