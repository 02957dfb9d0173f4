import { paced } from '../../plan/pacing.js';
import { callsAny, callsWriter } from '../catalog/volatility.js';
import { newSharedState } from '../predict/predictor.js';
import { writtenTable } from '../predict/writes/command.js';
import { isIndirect } from '../predict/writes/hidden-writes.js';
import type { Journal } from '../session/journal.js';
import type { CheckedStatement, Run, StatementRunner } from '../session/run.js';
import { targetOf } from '../syntax/clauses.js';
import type { Result } from '../wire/pipeline.js';
import { Audit } from './audit.js';
import { runAndConfirm, type HiddenWork, type Observed } from './confirmed-statement.js';
import { ObservedWrite } from './observed-write.js';

const INITIALLY_DEFERRED = `
  SELECT string_agg(DISTINCT format('%s.%I', connamespace::regnamespace, conname), ', ')
  FROM pg_constraint WHERE condeferred AND has_schema_privilege(connamespace, 'USAGE')`;

/**
 * A rollback restores the constraints' timing only if `SET CONSTRAINTS` ran directly under its savepoint, and not under
 * an inner one that was released. This one changes nothing, since the constraint that it names is not deferrable.
 */
const KEEP_TIMING = 'SET CONSTRAINTS pg_catalog.pg_class_oid_index IMMEDIATE';

/** Runs statements for real, and learns from the server what each one changed. */
export class Observer implements StatementRunner {
  readonly audit: Audit;
  /** A deferred constraint or trigger may be waiting for the end of the app's transaction. */
  #hasDeferredWork = false;
  /** A table with a deferrable trigger has been written. */
  #firedTriggers = false;
  readonly #state = newSharedState();
  #initiallyDeferred: string | null | undefined;

  constructor(
    private readonly run: Run,
    private readonly journal: Journal,
  ) {
    this.audit = new Audit(run);
  }

  async read(call: CheckedStatement): Promise<Result> {
    const { catalog, connection } = this.run;
    const send = (): Promise<Result> => connection.query(call.statement.text, call.values);
    if (callsWriter(catalog, call.parts))
      return this.#confirm({ send, predict: (predictor) => predictor.read(call) });
    return callsAny(catalog, call.parts, 'user volatile')
      ? this.#confirm({ send, predict: async () => {} })
      : send();
  }

  async write(call: CheckedStatement): Promise<Result> {
    const { catalog, connection } = this.run;
    const send = (): Promise<Result> => connection.query(call.statement.text, call.values);
    if (isIndirect(catalog, call.statement))
      return this.#confirm({ send, predict: (predictor) => predictor.write(call) });
    // A write to a missing table is sent as it is, so that the app gets the server's own error.
    if (!catalog.relation(targetOf(call.statement).name)) return send();
    const table = writtenTable(this.run, call.statement);
    return this.#record(await new ObservedWrite(this.run, this.audit, this.#state, call, table).perform());
  }

  async lockTables({ statement }: CheckedStatement): Promise<void> {
    await this.run.connection.query(statement.text);
  }

  async setConstraints(
    { statement }: CheckedStatement,
    names: readonly string[],
    deferred: boolean,
  ): Promise<void> {
    this.#hasDeferredWork = true;
    await this.#retime(statement.text, names, deferred);
  }

  async checkDeferred(): Promise<void> {
    if (this.#hasDeferredWork) await this.#runDeferred();
    this.#state.triggerSettings.restore(this.run.connection);
  }

  async #runDeferred(): Promise<void> {
    const { connection } = this.run;
    await this.#retime('SET CONSTRAINTS ALL IMMEDIATE', [], false);
    this.#state.deferred.reset();
    this.#hasDeferredWork = false;
    // No statement puts constraints back to their defaults, so the deferred ones are named.
    if (this.#initiallyDeferred === undefined)
      this.#initiallyDeferred = (await connection.query(INITIALLY_DEFERRED)).rows[0]![0];
    if (this.#initiallyDeferred) connection.defer(`SET CONSTRAINTS ${this.#initiallyDeferred} DEFERRED`);
  }

  checkpoint(): () => void {
    const [hadDeferredWork, undo] = [this.#hasDeferredWork, this.#state.deferred.checkpoint()];
    return () => {
      this.#hasDeferredWork ||= hadDeferredWork;
      undo();
    };
  }

  /** Runs `SET CONSTRAINTS`. That may run deferred triggers, which can write, so it is audited if any have fired. */
  async #retime(text: string, names: readonly string[], deferred: boolean): Promise<void> {
    const send = (): Promise<Result> => this.run.connection.query(text);
    if (!this.#firedTriggers) return send().then(() => void this.#state.deferred.set(names, deferred));
    this.run.connection.defer(KEEP_TIMING);
    await this.#confirm({ send, predict: (predictor) => predictor.retime(text, names, deferred) });
  }

  async #confirm(work: HiddenWork<unknown>): Promise<Result> {
    return this.#record(await runAndConfirm(this.run, this.audit, this.#state, work));
  }

  async #record({ result, batches, notifications = [] }: Observed): Promise<Result> {
    for (const batch of batches) {
      await paced(this.journal.record(batch));
      const { indexes, outgoing, incoming, triggers } = batch.table;
      this.#firedTriggers ||= triggers.some(({ deferrable }) => deferrable);
      this.#hasDeferredWork ||= [...indexes, ...outgoing, ...incoming, ...triggers].some(
        ({ deferred }) => deferred,
      );
    }
    for (const notification of notifications) this.journal.notifications.push(notification);
    return result;
  }
}
