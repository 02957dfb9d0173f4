import { unsupported } from '../../plan/issue.js';
import { describe, type Description } from '../catalog/describe.js';
import type { Table } from '../catalog/table.js';
import { callsAny } from '../catalog/volatility.js';
import type { Journal } from '../session/journal.js';
import type { CheckedStatement, ReadResult, Run, StatementRunner, WriteResult } from '../session/run.js';
import { targetOf } from '../syntax/clauses.js';
import { applyWithCascades, type Consequences } from './cascades/consequences.js';
import { DeferredChecks } from './constraints/deferred-checks.js';
import { runLateChecks } from './constraints/late-constraints.js';
import { Overlay } from './overlay.js';
import type { Prediction } from './prediction.js';
import { ProvisionalIds } from './provisional.js';
import { rewriterFor } from './rewrite/rewriter.js';
import { readCopiedRows } from './writes/copied-rows.js';
import { mayWriteMore } from './writes/hidden-writes.js';
import { predictInsert } from './writes/insert.js';
import { predictModify } from './writes/modify.js';
import { withTriggers } from './writes/triggered.js';
import { resolveConflicts } from './writes/upsert.js';
import { WriteStatement, type DirectChanges } from './writes/write.js';

/**
 * Answers statements as PostgreSQL would, using only `SELECT`. The server evaluates every expression, and the rows
 * that would be written are kept in an overlay.
 */
export class Predictor implements StatementRunner {
  /** An execution of these statements would rely on the server's row counters. */
  needsCounters = false;
  readonly #prediction: Prediction;
  readonly #deferredChecks = new DeferredChecks();

  constructor(run: Run, journal: Journal) {
    const [overlay, provisional] = [new Overlay(), new ProvisionalIds()];
    this.#prediction = { ...run, journal, overlay, provisional, takenRows: [] };
  }

  get provisionalValues(): ReadonlySet<string> {
    return this.#prediction.provisional.values;
  }

  async read(call: CheckedStatement): Promise<ReadResult> {
    const { statement, values } = call;
    this.needsCounters ||= callsAny(this.#prediction.catalog, call.parts, 'user volatile');
    if (!this.#needsRewriting(call)) return this.#prediction.connection.query(statement.text, values);
    const description = await this.#describe(call);
    const rewriter = rewriterFor(this.#prediction, call, description);
    const result = await rewriter.query.run(rewriter.render(), Infinity);
    return { ...result, fields: description.fields, sawPending: rewriter.sawPending };
  }

  async write(call: CheckedStatement): Promise<WriteResult> {
    const write = await this.#statementOf(call);
    const { batch, returned } = await this.#directChanges(write, true);
    const copied = await readCopiedRows(write);
    this.needsCounters ||= mayWriteMore(this.#prediction.catalog, batch.table, call);
    await applyWithCascades(this.#prediction, batch, this.#deferredChecks);
    const command = call.statement.type.slice(0, -'Stmt'.length).toUpperCase();
    const { fields } = write.description;
    const takenRows = this.#prediction.takenRows.splice(0);
    const rows = fields.length > 0 ? returned : [];
    return { command, rowCount: batch.rows.length, fields, rows, takenRows, copied };
  }

  /** The rows that a write and its cascades will change if it succeeds. No constraint is checked. */
  async predictRows(call: CheckedStatement): Promise<Consequences> {
    return applyWithCascades(
      this.#prediction,
      (await this.#directChanges(await this.#statementOf(call), false)).batch,
    );
  }

  /** A preview takes no lock. The request is recorded, and execution takes it. */
  lockTables(): Promise<void> {
    return Promise.resolve();
  }

  async setConstraints(call: CheckedStatement, names: readonly string[], deferred: boolean): Promise<void> {
    await this.#prediction.connection.query(call.statement.text);
    await runLateChecks(this.#prediction, this.#deferredChecks.set(names, deferred));
  }

  checkDeferred(): Promise<void> {
    return runLateChecks(this.#prediction, this.#deferredChecks.end());
  }

  checkpoint(): () => void {
    const undos = [this.#prediction.overlay.checkpoint(), this.#deferredChecks.checkpoint()];
    return () => undos.forEach((undo) => undo());
  }

  async #statementOf(call: CheckedStatement): Promise<WriteStatement> {
    const description = await this.#describe(call, targetOf(call.statement).name);
    return new WriteStatement(this.#prediction, writtenTable(this.#prediction, call), call, description);
  }

  async #directChanges(write: WriteStatement, checksConstraints: boolean): Promise<DirectChanges> {
    const prediction = this.#prediction;
    if (write.call.statement.type !== 'InsertStmt') {
      const { batch, returned } = await predictModify(write);
      return { returned, batch: withTriggers(prediction, batch, [batch.updated ? 'update' : 'delete']) };
    }
    const proposed = await predictInsert(write);
    const inserts = withTriggers(prediction, proposed.batch, ['insert']);
    if (!write.node.onConflictClause) return { ...proposed, batch: inserts };

    const { batch, returned } = await resolveConflicts(write, inserts, checksConstraints);
    return { returned, batch: withTriggers(prediction, batch, batch.updated ? ['update'] : []) };
  }

  #needsRewriting({ parts }: CheckedStatement): boolean {
    const { catalog, overlay } = this.#prediction;
    const isChanged = ({ name }: { name: string }): boolean => {
      const table = catalog.relation(name)?.table;
      return table !== undefined && overlay.changedThrough(table) !== undefined;
    };
    return (
      parts.some(({ references }) => references.locksRows || references.relations.some(isChanged)) ||
      callsAny(catalog, parts, 'nextval', 'lock', 'try lock') ||
      (!overlay.isEmpty && callsAny(catalog, parts, 'user stable'))
    );
  }

  async #describe({ statement, values, parts }: CheckedStatement, ...others: string[]): Promise<Description> {
    const { catalog, connection } = this.#prediction;
    const stamp = catalog.stampOf(parts, ...others);
    const known = catalog.cache.descriptions.get(statement);
    if (known?.stamp === stamp && known.description.parameterTypes.length === values.length)
      return known.description;
    const description = await describe(connection, statement, values);
    catalog.cache.descriptions.set(statement, { stamp, description });
    return description;
  }
}

export function writtenTable({ catalog }: Run, { statement }: CheckedStatement): Table {
  const { name } = targetOf(statement);
  const table = catalog.relation(name)?.table;
  if (!table) throw unsupported(`A write to ${name}, which is not a table,`, 'Write to the table behind it.');
  return table;
}
