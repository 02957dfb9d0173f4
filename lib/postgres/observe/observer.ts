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
  /** Something may be waiting for the end of the app's transaction. */
  #unsettled = false;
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
    return callsAny(this.run.catalog, parts, 'user volatile') ? this.#writingNothing(send) : send();
  }

  async write(call: CheckedStatement): Promise<Result> {
    const { catalog, connection } = this.run;
    // The server has the right words for a table that does not exist.
    if (!catalog.relation(targetOf(call.statement).name))
      return connection.query(call.statement.text, call.values);
    const { result, batches } = await new ObservedWrite(
      this.run,
      this.audit,
      call,
      writtenTable(this.run, call),
    ).perform();
    for (const batch of batches) {
      this.journal.record(batch);
      const { indexes, outgoing, incoming, triggers } = batch.table;
      this.#firedTriggers ||= triggers.length > 0;
      this.#unsettled ||=
        triggers.length > 0 || [...indexes, ...outgoing, ...incoming].some(({ deferred }) => deferred);
    }
    return result;
  }

  async lockTables({ statement }: CheckedStatement): Promise<void> {
    await this.run.connection.query(statement.text);
  }

  async setConstraints({ statement }: CheckedStatement): Promise<void> {
    this.#unsettled = true;
    await this.#checkConstraints(statement.text);
  }

  async settle(): Promise<void> {
    if (!this.#unsettled) return;
    const { connection } = this.run;
    await this.#checkConstraints('SET CONSTRAINTS ALL IMMEDIATE');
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

  /** Of the checks that can be deferred, only a trigger can write. */
  #checkConstraints(text: string): Promise<Result> {
    const send = (): Promise<Result> => this.run.connection.query(text);
    return this.#firedTriggers ? this.#writingNothing(send) : send();
  }

  async #writingNothing(send: () => Promise<Result>): Promise<Result> {
    const [result, reconcile] = await this.audit.count(send);
    reconcile({ batches: [] });
    return result;
  }
}
