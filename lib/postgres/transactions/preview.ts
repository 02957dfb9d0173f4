import { unsupported, type Blocker, type IssueInput } from '../../plan/issue.js';
import { paced } from '../../plan/pacing.js';
import type { Redactor } from '../../plan/redact/redactor.js';
import type { ViewOf } from '../../plan/table.js';
import { Predictor } from '../predict/predictor.js';
import { logLiveReads, type LiveRead } from '../reads/live-reads.js';
import { ReadLog } from '../reads/read-log.js';
import type { Run } from '../session/run.js';
import type { SharedSession } from '../session/shared-session.js';
import type { ExecutionInputs, RecordedReads } from '../store/execution-inputs.js';
import type { Guesser, Guesses } from '../store/guesses.js';
import type { Connection } from '../wire/connection.js';
import { trackCountsOff } from '../wire/errors.js';
import { limitRun } from './run-limits.js';
import { RunTransaction } from './run-transaction.js';

const FINAL_STATE = `
  SELECT current_setting('transaction_read_only') = 'on' AND pg_current_xact_id_if_assigned() IS NULL,
    current_setting('track_counts'), current_setting('DateStyle')`;

/** A READ ONLY transaction, in which the handler's writes are predicted and its reads are logged. */
export class PreviewTransaction extends RunTransaction {
  readonly #predictor: Predictor;
  readonly #reads: ReadLog;
  readonly #undoWrites: () => void;
  #session: SharedSession | undefined;

  /** `lag` is how many milliseconds this connection's server is behind the primary. */
  constructor(
    run: Run,
    viewOf: ViewOf,
    private readonly guesses: Guesses,
    lag: number,
  ) {
    super(run, viewOf);
    this.#predictor = new Predictor(run, this.journal);
    this.#undoWrites = this.#predictor.checkpoint();
    this.#reads = new ReadLog(run, viewOf, this.times, lag);
    run.connection.defer('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY');
    limitRun(run.connection, run.budget.limits);
  }

  handlerSession(): SharedSession {
    return (this.#session = this.session(this.#predictor, this.journal, this.#reads));
  }

  /** The values that stand for those which the database generates only at execute, such as new ids. */
  get provisionalValues(): ReadonlySet<string> {
    return this.#predictor.provisionalValues;
  }

  /** The values that were computed from those. */
  get derivedValues(): ReadonlySet<string> {
    return this.#predictor.prediction.provisional.derived;
  }

  /** Why the database refused the handler's last statement, if it did. Call it before the transaction ends. */
  async explainViolation(redactor: Redactor): Promise<IssueInput | undefined> {
    const { violation, inTransaction } = this.#session!;
    // A transaction that the handler has left open is still failed, and would refuse any query.
    if (inTransaction) return violation?.issue;
    const naming = { viewOf: this.viewOf, redactor, provisional: this.provisionalValues };
    return violation?.explain(this.run.connection, naming);
  }

  /** What `ExecutionTransaction` will need in order to check and repeat this run. */
  async forExecution(
    redactor: Redactor,
  ): Promise<Pick<ExecutionInputs, 'reads' | 'writableTables' | 'wantsSnapshot'>> {
    // A refused execution should use up no sequence value, and make no inline call.
    if (this.provisionalValues.size > 0 || this.findings.assumptions.length > 0)
      await paced(this.#reads.includeTakenRows());
    return {
      reads: this.#reads.redacted(redactor),
      writableTables: [...this.run.writableTables],
      wantsSnapshot: this.#session!.wantsSnapshot,
    };
  }

  /** Turns reads that a request has made for real into ones that can be verified later, and ends the transaction. */
  async recordLiveReads(live: readonly LiveRead[], redactor: Redactor): Promise<RecordedReads['reads']> {
    const log = new ReadLog(this.run, this.viewOf, this.times, Date.now() - live[0]!.at);
    await logLiveReads(this.run, log, live);
    await this.rollback();
    return log.redacted(redactor).map((read) => ({ ...read, locks: false }));
  }

  /** Ends the transaction after a handler has finished. READ ONLY is no sandbox, so this checks that it held. */
  async finish(): Promise<void> {
    const { connection } = this.run;
    const [{ rows }] = await Promise.all([connection.query(FINAL_STATE), connection.query('ROLLBACK')]);
    const [stillReadOnly, counters, dateStyle] = rows[0]!;
    if (stillReadOnly !== 't') this.findings.refuse(unsupported('A function that gets round READ ONLY'));
    if (this.#predictor.needsCounters && counters !== 'on') this.findings.refuse(trackCountsOff());
    // A time of the clock is recognised in a row by its text, so that it may be later at execute.
    if (!dateStyle!.startsWith('ISO') && this.times.instants.length > 0)
      this.findings.refuse(otherDateStyle());
  }

  override forgetRows(): void {
    super.forgetRows();
    this.#undoWrites();
    this.#reads.forgetTakenRows();
  }

  rollback(): Promise<void> {
    return this.run.connection.rollback();
  }

  /** See `Guesses.settle`. Called together with `finish` or `rollback`, it shares their round trip. */
  settleGuess(guesser: Guesser, isGuess: boolean): Promise<number | undefined> {
    const { primary, connection } = this.run;
    const settle = (on: Connection): Promise<number | undefined> => this.guesses.settle(on, guesser, isGuess);
    return primary ? primary.use(settle) : settle(connection);
  }
}

function otherDateStyle(): Blocker {
  const repair =
    "Set extra: { options: '-c DateStyle=ISO' } on the data source. pg needs it to read dates, too.";
  return unsupported('Writing the present time under a DateStyle other than ISO', repair);
}
