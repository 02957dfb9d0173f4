import type { DataSource, EntityManager } from 'typeorm';
import type { SourceRead } from '../plan/capture.js';
import { Blocker, unsupported, type Findings } from '../plan/issue.js';
import { isRecord } from '../plan/json.js';
import { limitExceeded, STALL_TIME } from '../plan/limits.js';
import type { RunTransaction, SharedSession, TriggerDeclarations } from '../postgres/index.js';
import { inContext, outsideScope } from './context.js';
import { EffectLog } from './effect-log.js';
import type { InlineCalls } from './inline-calls.js';
import { logger } from './logger.js';
import { isCausedByRefusal } from './refusal-cause.js';
import type { StableValues } from './stable-values.js';
import type { EffectTargets } from './targets.js';

const { setImmediate, setTimeout, clearTimeout } = globalThis;

/** What every scope needs to know of its app. */
export interface App {
  readonly dataSource: DataSource;
  readonly targets: EffectTargets;
  readonly allowHosts: readonly string[];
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

/** One run of a handler. Code in its async context has its statements and effects captured. */
export class Scope {
  readonly findings: Findings;
  readonly effects: EffectLog;
  readonly sources: SourceRead[] = [];
  /** Commit hooks, subscribers and cache evictions, which run once the real transaction has committed. */
  readonly afterCommit: (() => Promise<void>)[] = [];
  /** The undeclared network calls that have been logged, so that a retry loop is logged once. */
  readonly undeclaredCalls = new Set<string>();
  /** The statuses of the `block()` calls that a direct call would have reached with a write committed. */
  readonly blocksAfterWriting: number[] = [];
  readonly #inFlight = new Set<Promise<unknown>>();
  #lastActive = 0;
  #closed = false;

  constructor(
    readonly app: App,
    readonly transaction: RunTransaction,
    readonly session: SharedSession,
    readonly call: ScopeMode & Readonly<{ operation: string; request: object | undefined }>,
  ) {
    this.findings = transaction.findings;
    this.effects = new EffectLog(transaction.budget);
  }

  get mode(): 'preview' | 'execute' {
    return this.call.mode;
  }

  get closed(): boolean {
    return this.#closed;
  }

  /** Whether a direct call would have left anything by now: a row, an effect, or what this run was refused. */
  get hasWritten(): boolean {
    const sent = this.effects.sets.some(({ kind }) => kind !== 'derived');
    return this.session.committedRows > 0 || sent || this.findings.refusal !== undefined;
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
      const drained = handler().then((answer) => this.#drain().then(() => ({ answer })));
      const finished = await Promise.race([drained, timeout]);
      if (!finished || performance.now() > deadline)
        throw this.findings.refuse(limitExceeded(limits, 'duration'));
      return finished.answer;
    } finally {
      clearTimeout(timer);
      this.#closed = true;
      this.session.close();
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
      `${what} was refused, because the ${this.mode} of ${this.call.operation} had already ended. ` +
      'Await it in the handler, or start it with outsideScope() if it is no part of the operation.';
    const { stack } = new Error(message);
    outsideScope(() => logger.warn(stack));
    // A rejection that nobody awaits would end the process, so the answer never comes.
    return new Promise(() => {});
  }

  /** Whether the plan or the refusal will report this exception, so that the app need not handle or log it. */
  accountsFor(exception: unknown): boolean {
    const error = isRecord(exception) && 'driverError' in exception ? exception.driverError : exception;
    return isCausedByRefusal(exception) || this.session.hasRaised(error);
  }

  /** Waits until no database work is under way. A transaction that is left open blocks the plan. */
  async #drain(): Promise<void> {
    const isStalled = (): boolean => performance.now() - this.#lastActive > STALL_TIME;
    do {
      await Promise.all(this.#inFlight);
      await new Promise((resolve) =>
        this.session.inTransaction ? setTimeout(resolve, 5) : setImmediate(resolve),
      );
    } while (!this.#closed && (this.#inFlight.size > 0 || (this.session.inTransaction && !isStalled())));
    if (!this.session.inTransaction) return;
    const repair = 'Commit it or roll it back, and await that.';
    this.findings.refuse(unsupported('A transaction that is still open when the handler ends', repair));
  }
}
