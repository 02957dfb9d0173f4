import { paced } from '../../plan/pacing.js';
import { callsAny } from '../catalog/volatility.js';
import { writtenTable } from '../predict/predictor.js';
import type { Journal } from '../session/journal.js';
import type { CheckedStatement, Run, StatementRunner } from '../session/run.js';
import { targetOf } from '../syntax/clauses.js';
import type { Result } from '../wire/pipeline.js';
import { Audit } from './audit.js';
import { ObservedWrite } from './observed-write.js';

const INITIALLY_DEFERRED = `
  SELECT string_agg(DISTINCT format('%s.%I', connamespace::regnamespace, conname), ', ')
  FROM pg_constraint WHERE condeferred AND has_schema_privilege(connamespace, 'USAGE')`;

/** Runs statements for real, and learns from the server what each one changed. */
export class Observer implements StatementRunner {
  readonly audit: Audit;
  /** A deferred constraint or trigger may be waiting for the end of the app's transaction. */
  #hasDeferredWork = false;
  #firedTriggers = false;
  #initiallyDeferred: string | null | undefined;

  constructor(
    private readonly run: Run,
    private readonly journal: Journal,
  ) {
    this.audit = new Audit(run);
  }

  async read({ statement, values, parts }: CheckedStatement): Promise<Result> {
    const send = (): Promise<Result> => this.run.connection.query(statement.text, values);
    return callsAny(this.run.catalog, parts, 'user volatile') ? this.#expectNoWrites(send) : send();
  }

  async write(call: CheckedStatement): Promise<Result> {
    const { catalog, connection } = this.run;
    // A write to a missing table is sent as it is, so that the app gets the server's own error.
    if (!catalog.relation(targetOf(call.statement).name))
      return connection.query(call.statement.text, call.values);
    const table = writtenTable(this.run, call);
    const { result, batches } = await new ObservedWrite(this.run, this.audit, call, table).perform();
    for (const batch of batches) {
      await paced(this.journal.record(batch));
      const { indexes, outgoing, incoming, triggers } = batch.table;
      this.#firedTriggers ||= triggers.length > 0;
      this.#hasDeferredWork ||=
        triggers.length > 0 || [...indexes, ...outgoing, ...incoming].some(({ deferred }) => deferred);
    }
    return result;
  }

  async lockTables({ statement }: CheckedStatement): Promise<void> {
    await this.run.connection.query(statement.text);
  }

  async setConstraints({ statement }: CheckedStatement): Promise<void> {
    this.#hasDeferredWork = true;
    await this.#checkConstraints(statement.text);
  }

  async checkDeferred(): Promise<void> {
    if (!this.#hasDeferredWork) return;
    const { connection } = this.run;
    await this.#checkConstraints('SET CONSTRAINTS ALL IMMEDIATE');
    this.#hasDeferredWork = false;
    // No statement puts constraints back to their defaults, so the deferred ones are named.
    if (this.#initiallyDeferred === undefined)
      this.#initiallyDeferred = (await connection.query(INITIALLY_DEFERRED)).rows[0]![0];
    if (this.#initiallyDeferred) connection.defer(`SET CONSTRAINTS ${this.#initiallyDeferred} DEFERRED`);
  }

  checkpoint(): () => void {
    const hadDeferredWork = this.#hasDeferredWork;
    return () => void (this.#hasDeferredWork ||= hadDeferredWork);
  }

  /** Runs `SET CONSTRAINTS`. That may run deferred triggers, which can write, so it is audited if any have fired. */
  #checkConstraints(text: string): Promise<Result> {
    const send = (): Promise<Result> => this.run.connection.query(text);
    return this.#firedTriggers ? this.#expectNoWrites(send) : send();
  }

  async #expectNoWrites(send: () => Promise<Result>): Promise<Result> {
    const [result, reconcile] = await this.audit.count(send);
    reconcile({ batches: [] });
    return result;
  }
}
