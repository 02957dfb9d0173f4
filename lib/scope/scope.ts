import { AsyncResource } from 'node:async_hooks';
import type { DataSource, EntityManager } from 'typeorm';
import type { SourceRead } from '../plan/capture.js';
import { Blocker, unsupported, type Findings } from '../plan/issue.js';
import { isRecord } from '../plan/json.js';
import { limitExceeded, STALL_TIME } from '../plan/limits.js';
import type { Constants } from '../plan/unknowns/provenance.js';
import type { RunTransaction, SharedSession, TriggerDeclarations } from '../postgres/index.js';
import { currentContext, currentScope, inContext, outsideScope } from './context.js';
import { EffectLog } from './effect-log.js';
import type { InlineCalls } from './inline-calls.js';
import { logger } from './logger.js';
import { PendingWork, UNAWAITED_WAIT } from './pending-work.js';
import { isCausedByRefusal } from './refusal-cause.js';
import type { StableValues } from './stable-values.js';
import type { EffectTargets } from './targets.js';
import { waitAtMost } from './wait-at-most.js';

const { setImmediate, setTimeout, clearTimeout } = globalThis;

const ALWAYS = (): boolean => true;

/** What every scope needs to know of its app. */
export interface App {
  readonly dataSource: DataSource;
  readonly targets: EffectTargets;
  readonly allowHosts: readonly string[];
  readonly allowPaths: readonly string[];
  /** Brings the adapters up to date with what the app has loaded. */
  readonly installAdapters: () => Promise<void>;
  /** What the app had before any request came. None of it is made up by a handler. */
  readonly constants: () => Constants;
  readonly triggers: TriggerDeclarations;
  readonly prepare: ((manager: EntityManager, request: object) => unknown) | undefined;
}

/** All that differs, for the code in a scope, between a preview and an execute. */
export interface ScopeMode {
  readonly mode: 'preview' | 'execute';
  readonly stable: StableValues;
  readonly inline: InlineCalls;
  /** The stored format of the plan, which decides how the arguments of effects are compared. */
  readonly format: number;
}

/** Where one step began, in a run of several: its operation's name, and how much the run had done by then. */
export type StepStart = Readonly<{ name: string; writes: number; rows: number; effects: number }>;

/** One run of a handler. Code in its async context has its statements and effects captured. */
export class Scope {
  readonly findings: Findings;
  readonly effects: EffectLog;
  readonly sources: SourceRead[] = [];
  /** What runs once the real transaction has committed, in order: withheld writes, commit hooks and subscribers. */
  readonly afterCommit: (() => unknown)[] = [];
  /** What runs last, whether or not the run commits. */
  readonly cleanUps: (() => unknown)[] = [];
  /** The refused calls that have been logged, so that a retry loop is logged once. */
  readonly refusedCalls = new Set<string>();
  /** Each tells whether the run has changed something that is no row and no effect, such as a cache. */
  readonly changeChecks = new Set<() => boolean>();
  readonly pendingWork: PendingWork;
  /** The statuses of the `block()` calls that a direct call would have reached with a write committed. */
  readonly blocksAfterWriting: number[] = [];
  readonly steps: StepStart[] = [];
  /** The first step that failed. What the steps before it wrote is no attempt that the app has counted. */
  refusedAt: StepStart | undefined;
  readonly #inFlight = new Set<Promise<unknown>>();
  /** Resolves when it is known whether the run has committed. */
  readonly #decided: Promise<void>;
  #decide!: () => void;
  #state: 'open' | 'closed' | 'committed' | 'discarded' = 'open';
  #lastActive = 0;
  #isInDoubt = false;

  constructor(
    readonly app: App,
    readonly transaction: RunTransaction,
    readonly session: SharedSession,
    readonly call: ScopeMode & Readonly<{ operation: string; request: object | undefined }>,
  ) {
    this.findings = transaction.findings;
    this.effects = new EffectLog(transaction.budget);
    this.pendingWork = new PendingWork(() => currentScope() === this);
    this.#decided = new Promise((resolve) => (this.#decide = resolve));
  }

  get mode(): 'preview' | 'execute' {
    return this.call.mode;
  }

  /** Whether the running code comes too late to join the plan. */
  get closed(): boolean {
    return this.#state !== 'open' || currentContext()?.detached === true;
  }

  get committed(): boolean {
    return this.#state === 'committed';
  }

  /** Also true if the answer to its COMMIT was lost. What committed rows may refer to, such as a file, must then stay. */
  get mayHaveCommitted(): boolean {
    return this.committed || this.#isInDoubt;
  }

  /** Whether a direct call would have left anything by now: a row, an effect, or what this run was refused. */
  get hasWritten(): boolean {
    const { rows = 0, effects = 0 } = this.refusedAt ?? {};
    if (this.session.committedRows > rows || this.effects.count > effects || this.findings.refusal)
      return true;
    return [...this.changeChecks].some((hasChanged) => hasChanged());
  }

  beginStep(name: string): StepStart {
    const { transaction, session, effects } = this;
    const start = {
      name,
      writes: transaction.writeCount,
      rows: session.committedRows,
      effects: effects.count,
    };
    this.steps.push(start);
    return start;
  }

  enter<T>(work: () => T): T {
    return inContext({ scope: this }, work);
  }

  /** Waits for the handler and for what it left unawaited, then closes. Throws a blocker when time runs out. */
  async supervise<T>(handler: () => Promise<T>): Promise<T> {
    const { limits } = this.transaction.budget;
    const deadline = performance.now() + limits.duration;
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise<undefined>(
      (resolve) => (timer = setTimeout(resolve, limits.duration, undefined)),
    );
    try {
      const drained = handler().then((answer) => this.#drain(deadline).then(() => ({ answer })));
      const finished = await Promise.race([drained, timeout]);
      if (!finished || performance.now() > deadline)
        throw this.findings.refuse(limitExceeded(limits, 'duration'));
      return finished.answer;
    } finally {
      clearTimeout(timer);
      this.#state = 'closed';
      this.pendingWork.stop();
      this.session.close();
    }
  }

  /** Call it once the real transaction has committed. A step that fails is logged, and the rest still run. */
  commit(): Promise<void> {
    return this.#end('committed', this.afterCommit);
  }

  /** Call it once the run can no longer commit. */
  discard({ inDoubt = false } = {}): Promise<void> {
    this.#isInDoubt ||= inDoubt && this.#state === 'closed';
    return this.#end('discarded', []);
  }

  /** Holds a write back until the commit, and then makes it in the async context of this call. */
  withhold(write: () => unknown): void {
    this.changeChecks.add(ALWAYS);
    this.afterCommit.push(AsyncResource.bind(() => outsideScope(write)));
  }

  /** Runs database work so that the scope does not close before it ends. */
  track<T>(work: () => Promise<T>): Promise<T> {
    if (this.closed) return Promise.reject(this.refuseLate('A query'));
    const promise = work();
    const settled = (): void => {
      this.#inFlight.delete(watched);
      this.#lastActive = performance.now();
    };
    const watched: Promise<void> = promise.then(settled, settled);
    this.#inFlight.add(watched);
    return promise;
  }

  /** Keeps a refusal on the plan even if the handler catches it. */
  refusing<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      throw error instanceof Blocker ? this.findings.refuse(error) : error;
    }
  }

  assumeLaterWork(): void {
    const message = 'The handler leaves a timer or a job running. What that does later is not in this plan.';
    this.findings.assume('later-work', message);
  }

  /** For work that comes after the plan is complete. It is done for real if the run commits, and otherwise rejected. */
  async late<T>(what: string, work: () => T | Promise<T>): Promise<T> {
    if (this.mode === 'execute') await this.#decided;
    if (this.committed) return work();
    throw this.refuseLate(what);
  }

  /** Logs work that came after the run's end, and returns the error to fail it with. */
  refuseLate(what: string): Blocker {
    const message = `${what} was refused, because the ${this.mode} of ${this.call.operation} had already ended.`;
    const repair =
      'Await it in the handler, or start it with outsideScope() if it is no part of the operation.';
    const refusal = new Blocker('run_ended', message, repair);
    if (!this.refusedCalls.has(what)) outsideScope(() => logger.warn(`${repair}\n${refusal.stack}`));
    this.refusedCalls.add(what);
    return refusal;
  }

  /** Whether the plan or the refusal will report this exception, so that the app need not handle or log it. */
  accountsFor(exception: unknown): boolean {
    const error = isRecord(exception) && 'driverError' in exception ? exception.driverError : exception;
    return isCausedByRefusal(exception) || this.session.hasRaised(error);
  }

  /**
   * Waits until no database work is under way, and briefly for whatever else the handler has left running. A
   * transaction that is left open blocks the plan.
   */
  async #drain(deadline: number): Promise<void> {
    const start = performance.now();
    const until = start + Math.min(UNAWAITED_WAIT, (deadline - start) / 2);
    const isWaiting = (): boolean =>
      (this.session.inTransaction && performance.now() - this.#lastActive <= STALL_TIME) ||
      (performance.now() <= until && this.pendingWork.hasWorkDueBy(until));
    let turns = 0;
    do {
      await Promise.all(this.#inFlight);
      await new Promise((resolve) =>
        turns++ > 1 && isWaiting() ? setTimeout(resolve, 1) : setImmediate(resolve),
      );
    } while (!this.closed && (this.#inFlight.size > 0 || isWaiting()));
    if (this.pendingWork.hasWorkDueBy(Infinity)) this.assumeLaterWork();
    if (!this.session.inTransaction) return;
    const repair = 'Commit it or roll it back, and await that.';
    this.findings.refuse(unsupported('A transaction that is still open when the handler ends', repair));
  }

  async #end(state: 'committed' | 'discarded', steps: readonly (() => unknown)[]): Promise<void> {
    if (this.#state !== 'closed') return;
    this.#state = state;
    this.#decide();
    const all = [...steps, ...this.cleanUps.splice(0)];
    this.afterCommit.length = 0;
    const runAll = async (): Promise<void> => {
      for (const step of all) {
        try {
          await step();
        } catch (error) {
          logger.error(`A step after the ${this.mode} of ${this.call.operation} failed: ${String(error)}`);
        }
      }
    };
    if (all.length > 0) await waitAtMost(this.transaction.budget.limits.duration, runAll());
  }
}
