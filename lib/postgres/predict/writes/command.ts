import { unsupported } from '../../../plan/issue.js';
import { partitionRootOf } from '../../catalog/partitions.js';
import type { Table } from '../../catalog/table.js';
import { positionsIn, updatableView, withViewDefaults } from '../../catalog/updatable-view.js';
import type { CheckedStatement, Run, WriteResult } from '../../session/run.js';
import { actionsOf, setTargets, targetOf, writtenNames } from '../../syntax/clauses.js';
import { parse, type Statement } from '../../syntax/statement.js';
import type { Parameter } from '../../wire/pipeline.js';
import { followConsequences } from '../cascades/consequences.js';
import { describeOnce } from '../description.js';
import type { PredictedBatch, Prediction } from '../prediction.js';
import { StatementTriggers } from '../triggers/statement-triggers.js';
import { readCopiedRows } from './copied-rows.js';
import { predictInsert } from './insert.js';
import { predictModify } from './modify.js';
import { inEitherOrder, notingTables, refuseInterference, type StoredPart } from './part-order.js';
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
  readonly stored: StoredPart[] = [];
  /** Writes of no rows, which put a table's statement triggers behind the rows of all parts. */
  readonly endings: StoredWrite[] = [];
  readonly #triggers = new StatementTriggers();
  readonly #snapshot: number;
  #isOrderUnknown = false;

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
    const table = view ? withViewDefaults(view) : writtenTable(prediction, call.statement);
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
    await this.begin(call.statement);
    const { named } = await this.store(write, proposed.batch);
    return {
      command: call.statement.type.slice(0, -'Stmt'.length).toUpperCase(),
      rowCount: named.rows.length,
      fields: write.description.fields,
      rows: await returnedRows(write, proposed, named),
      copied: proposed.copied,
    };
  }

  /** Fires the `BEFORE` statement triggers of a write's table, unless they have fired already. */
  async begin(statement: Statement): Promise<void> {
    const { prediction } = this;
    const actions = actionsOf(statement);
    const view = await updatableView(prediction, targetOf(statement).name, actions);
    const table = view?.table ?? writtenTable(prediction, statement);
    const updated = positionsIn(
      view ?? table,
      setTargets(statement).map(({ name }) => name!),
    );
    await this.#triggers.begin(prediction, { table, actions, updated });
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

  async store(write: WriteStatement, proposed: PredictedBatch): Promise<StoredPart> {
    const resolve = async (inner: Prediction, offered: PredictedBatch): Promise<PredictedBatch> => {
      const batch = write.node.onConflictClause ? await resolveConflicts(inner, write, offered) : offered;
      await checkOptions(inner, write, batch);
      return batch;
    };
    const statement = { actions: actionsOf(write.call.statement), snapshot: write.snapshot };
    const stored = await notingTables(this.prediction, () =>
      storeRows(this.prediction, proposed, statement, resolve),
    );
    this.stored.push(stored);
    return stored;
  }

  /** Notes that PostgreSQL may take a part's rows in among those of `others`. */
  async interleave(others: readonly StoredPart[], part: StoredPart): Promise<void> {
    const isActive = ({ reads, writes }: StoredPart): boolean => reads.size + writes.size > 0;
    if (!this.prediction.checksConstraints || !isActive(part)) return;
    for (const other of others.filter(isActive)) {
      await refuseInterference(this.prediction, other, part);
      this.#isOrderUnknown = true;
    }
  }

  /** Follows the foreign keys and `AFTER` triggers of all parts. */
  finish(): Promise<void> {
    const { prediction, stored, endings } = this;
    const follow = (parts: readonly StoredWrite[]): Promise<void> =>
      followConsequences(prediction, [...parts, ...endings]);
    const setsOffWrites = ({ batch: { table } }: StoredWrite): boolean =>
      table.triggers.length + table.incoming.length > 0;
    return this.#isOrderUnknown && stored.some(setsOffWrites)
      ? inEitherOrder(prediction, stored, follow)
      : follow(stored);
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

export function writtenTable({ catalog }: Run, statement: Statement): Table {
  const { name } = targetOf(statement);
  const table = catalog.relation(name)?.table;
  if (!table) throw unsupported(`A write to ${name}, which is not a table,`, 'Write to the table behind it.');
  return table;
}
