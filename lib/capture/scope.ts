import { Logger } from '@nestjs/common';
import type { DataSource } from 'typeorm';
import type { SourceRead } from '../plan/capture.js';
import type { ClockTimes } from '../plan/clock-times.js';
import { Blocker, type Findings } from '../plan/issue.js';
import { isRecord } from '../plan/json.js';
import { limitExceeded } from '../plan/limits.js';
import type { Database } from '../postgres/database.js';
import { unsupported, violationOf } from '../postgres/errors.js';
import type { Run } from '../postgres/run.js';
import type { Session } from '../postgres/session.js';
import { holdCommitHooks } from './commit-hooks.js';
import { inContext, outsideScope } from './context.js';
import { EffectLog } from './effect-log.js';
import { installNetworkGuard } from './network/guard.js';
import { isCausedByRefusal } from './network/refusal-cause.js';
import type { InlineCalls } from './inline-calls.js';
import { ScopedPool } from './scoped-pool.js';
import { never, SharedConnection } from './shared-connection.js';
import type { StableValues } from './stable-values.js';
import type { EffectTargets } from './targets.js';
import { PATIENCE } from './turns.js';

const { setImmediate, setTimeout, clearTimeout } = globalThis;
const logger = new Logger('Plannable');

export interface ScopeOptions {
  readonly mode: 'preview' | 'execute';
  readonly operation: string;
  readonly dataSource: DataSource;
  readonly run: Run;
  /** Set if the run is on a replica. */
  readonly primary: Database | undefined;
  readonly session: Session;
  readonly stable: StableValues;
  readonly times: ClockTimes;
  readonly allowHosts: readonly string[];
  readonly inline: InlineCalls;
  readonly targets: EffectTargets;
  readonly request: object | undefined;
  /** The stored format of the plan, which decides how the arguments of effects are compared. */
  readonly format: number;
}

/** One run of a handler. Code in its async context has its statements and effects captured. */
export class Scope {
  readonly findings: Findings;
  readonly connection: SharedConnection;
  readonly pool: ScopedPool = new ScopedPool(this);
  readonly effects: EffectLog;
  readonly sources: SourceRead[] = [];
  /** Subscribers to tell once the real transaction has committed. */
  readonly afterCommit: (() => Promise<void>)[] = [];
  /** The undeclared network calls that have been logged, so that a retry loop is logged once. */
  readonly escapes = new Set<string>();
  /** The statuses of the `block()` calls that a direct call would have reached with a write committed. */
  readonly blocksAfterWriting: number[] = [];
  readonly #inFlight = new Set<Promise<unknown>>();
  #lastActive = 0;
  #closed = false;

  constructor(readonly options: ScopeOptions) {
    installNetworkGuard();
    this.findings = options.run.findings;
    this.connection = new SharedConnection(options.session, this.findings);
    this.effects = new EffectLog(options.run.budget);
  }

  get mode(): 'preview' | 'execute' {
    return this.options.mode;
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Whether a direct call would have left anything by now: a row, an effect, or something that this run was refused. */
  get hasWritten(): boolean {
    const sent = this.effects.sets.some(({ kind }) => kind !== 'derived');
    return this.connection.committedRows > 0 || sent || this.findings.refusal !== undefined;
  }

  enter<T>(work: () => T): T {
    return inContext({ scope: this }, work);
  }

  /** Waits for the handler and for what it left unawaited, then closes. Throws a blocker when time runs out. */
  async supervise<T>(handler: () => Promise<T>): Promise<T> {
    await holdCommitHooks();
    const { limits } = this.options.run.budget;
    const deadline = performance.now() + limits.duration;
    let timer: NodeJS.Timeout | undefined;
    const timeout = new Promise<undefined>(
      (resolve) => (timer = setTimeout(resolve, limits.duration, undefined)),
    );
    try {
      const finished = await Promise.race([
        handler().then((answer) => this.#drain().then(() => ({ answer }))),
        timeout,
      ]);
      if (!finished || performance.now() > deadline)
        throw this.findings.refuse(limitExceeded(limits, 'duration'));
      return finished.answer;
    } finally {
      clearTimeout(timer);
      this.#closed = true;
      this.connection.close();
      this.options.session.settings.restore();
    }
  }

  /** Runs database work so that the scope does not close before it ends. */
  track<T>(work: () => Promise<T>): Promise<T> {
    if (this.#closed) return this.refuseLate('A query');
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

  refuseLate(what: string): Promise<never> {
    const message =
      `${what} was refused, because the ${this.mode} of ${this.options.operation} had already ended. ` +
      'Await it in the handler, or start it with outsideScope() if it is no part of the operation.';
    const { stack } = new Error(message);
    outsideScope(() => logger.warn(stack));
    return never();
  }

  /** Whether the plan or the refusal will report this exception, so that the app need not handle or log it. */
  accountsFor(exception: unknown): boolean {
    const { lastError, fatalError } = this.options.session;
    const error = isRecord(exception) && 'driverError' in exception ? exception.driverError : exception;
    return (
      isCausedByRefusal(exception) ||
      (error !== undefined && error === fatalError) ||
      (error === lastError && violationOf(error) !== undefined)
    );
  }

  async #drain(): Promise<void> {
    const isStalled = (): boolean => performance.now() - this.#lastActive > PATIENCE;
    do {
      await Promise.all(this.#inFlight);
      await new Promise((resolve) =>
        this.connection.inTransaction ? setTimeout(resolve, 5) : setImmediate(resolve),
      );
    } while (!this.#closed && (this.#inFlight.size > 0 || (this.connection.inTransaction && !isStalled())));
    if (this.connection.inTransaction) {
      this.findings.refuse(
        unsupported(
          'A transaction that is still open when the handler ends',
          'Commit it or roll it back, and await that.',
        ),
      );
    }
  }
}
