import type { Capture, EffectCall } from '../../plan/capture.js';
import { isAtLeast } from '../../plan/isolation.js';
import { busy } from '../../plan/problem.js';
import type { ViewOf } from '../../plan/table.js';
import { Observer } from '../observe/observer.js';
import { locksBeforeSnapshot, staleIfBroken, takeLocks } from '../reads/verify-reads.js';
import type { Run } from '../session/run.js';
import type { SharedSession } from '../session/shared-session.js';
import type { Decisions } from '../store/decisions.js';
import type { ExecutionInputs } from '../store/execution-inputs.js';
import type { Outbox } from '../store/outbox.js';
import type { ExecutedOutcome, Outcomes } from '../store/outcomes.js';
import type { Plans } from '../store/plans.js';
import { sqlState } from '../wire/errors.js';
import { beginHolding } from './named-locks.js';
import { limitRun } from './run-limits.js';
import { RunTransaction } from './run-transaction.js';

export interface PlannedExecution {
  readonly planId: string;
  /** Without the rows that are stored as pages. */
  readonly inputs: ExecutionInputs;
  /** An earlier attempt conflicted with another transaction. */
  readonly isRetry: boolean;
}

type Stores = Readonly<{ plans: Plans; outcomes: Outcomes; decisions: Decisions; outbox: Outbox }>;

/** The transaction that carries out a plan, with real, observed writes. Its methods are in the order of use. */
export class ExecutionTransaction extends RunTransaction {
  readonly #observer: Observer;
  #begun = false;

  constructor(
    run: Run,
    viewOf: ViewOf,
    private readonly stores: Stores,
    private readonly planned: PlannedExecution,
  ) {
    super(run, viewOf);
    this.#observer = new Observer(run, this.journal);
  }

  /** Takes the named locks of a coordinated plan. Throws `busy` if somebody else holds or has reserved one. */
  async holdNamedLocks(): Promise<void> {
    const { connection } = this.run;
    const { isolation, decisionId } = this.planned.inputs;
    const holding = beginHolding(connection, isolation.locks, () => this.#begin(), this.budget.limits);
    const isHeld = await holding.catch(this.#staleIfTableIsGone);
    if (!isHeld) throw busy('Its locks stayed taken.');
    if (await this.stores.decisions.isReservedByOthers(connection, isolation.locks, decisionId))
      throw busy('Another decision has reserved one of its locks.');
  }

  /** Makes this the plan's one execution, or throws `AlreadyDecided`. */
  claim(): Promise<void> {
    if (!this.#begun) this.#begin();
    return this.stores.outcomes
      .claim(this.run.connection, this.planned.planId)
      .catch(this.#staleIfTableIsGone);
  }

  /** Takes the locks that the handler took in the preview, ahead of verifying its reads. */
  async takeHandlerLocks(capture: Capture): Promise<void> {
    if (this.#handlerTakesLocks) await takeLocks(this.run, { ...this.planned.inputs, capture });
  }

  handlerSession(): SharedSession {
    return this.session(this.#observer);
  }

  /** Throws a blocker if anything was written that was not observed, as by an undeclared trigger. */
  audit(): Promise<void> {
    return this.#observer.audit.finish();
  }

  /** Commits the handler's writes together with the outcome, its pages and the effects to deliver. */
  async commit(executed: ExecutedOutcome, capture: Capture, effects: readonly EffectCall[]): Promise<void> {
    const { connection } = this.run;
    // A refusal for memory must not come with the answer to COMMIT.
    connection.meter = undefined;
    this.stores.outcomes.complete(connection, executed);
    await this.stores.plans.addPages(connection, this.planned.planId, capture);
    this.stores.outbox.enqueue(connection, this.planned.planId, effects);
    // COMMIT of a failed transaction raises nothing, and only answers ROLLBACK.
    const { command } = await connection.query('COMMIT');
    if (command !== 'COMMIT') throw new Error('The transaction had failed, and was rolled back.');
  }

  get #handlerTakesLocks(): boolean {
    return this.planned.inputs.reads.some(({ locks }) => locks);
  }

  /** A snapshot before a lock would defeat "lock, count, insert", so a handler that locks runs as it would directly. */
  get #level(): string {
    const { wantsSnapshot, isolation } = this.planned.inputs;
    if (wantsSnapshot) return 'SERIALIZABLE';
    if (this.#handlerTakesLocks) return 'READ COMMITTED';
    return isAtLeast(isolation, 'serializable') ? 'SERIALIZABLE' : 'REPEATABLE READ';
  }

  #begin(): void {
    const { connection } = this.run;
    const tableLocks = locksBeforeSnapshot(this.planned.inputs);
    this.#begun = true;
    connection.defer(`BEGIN ISOLATION LEVEL ${this.#level}`);
    // Any query would take the snapshot, so these come first, under a timeout that is set without one.
    if (tableLocks.length > 0) {
      connection.defer(`SET LOCAL statement_timeout = ${Math.ceil(this.budget.limits.duration)}`);
      for (const statement of tableLocks) connection.defer(statement);
      connection.defer('SET LOCAL statement_timeout TO DEFAULT');
    }
    // Under SERIALIZABLE a scan conflicts with every write to its table, and small tables are always scanned.
    if (this.planned.isRetry) connection.defer('SET LOCAL enable_seqscan = off');
    limitRun(connection, this.budget.limits);
  }

  /** The table locks that open the transaction fail with whichever statement is sent first. */
  readonly #staleIfTableIsGone = (error: unknown): never => {
    if (sqlState(error) === '42P01' && this.planned.inputs.wantsSnapshot) staleIfBroken(error);
    throw error;
  };
}
