import { AsyncLocalStorage } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import type { ReadRecorder } from './read-recorder.js';
import type { RequestConnections } from './request-connections.js';
import type { Scope } from './scope.js';

/** What the running code is part of. */
export interface Context {
  scope?: Scope | undefined;
  /** In work that a run has started and that is no part of its plan. To that work, the scope is closed already. */
  readonly detached?: boolean;
  /** Set while middleware saves the session of a request whose execution has yet to commit. */
  readonly savingFor?: Scope;
  /** The query runner whose `transaction()` callback this is. */
  readonly transactionOwner?: object;
  /** Inside an inline effect or a source, which may reach the network. */
  readonly outbound?: 'inline' | 'source';
  /** Set while a query runner in a scope obtains its connection, which the scope then supplies in the pool's place. */
  readonly lend?: (pool: EventEmitter) => readonly [client: unknown, release: () => void];
  /** Set in the middleware and guards of a request for a plan or its execution. */
  readonly connections?: RequestConnections | undefined;
  /** Set in a GET that is part of a decision. */
  readonly recorder?: ReadRecorder;
  /** Set while an effect is being delivered. */
  readonly idempotencyKey?: string;
  /** The definition of the effect that is being delivered. */
  readonly delivering?: object | undefined;
}

/** A global symbol, since the ESM and the CommonJS build can both be loaded, and must share one storage. */
const STORAGE = Symbol.for('nestjs-plannable.context');
const storage = ((globalThis as { [STORAGE]?: AsyncLocalStorage<Context> })[STORAGE] ??=
  new AsyncLocalStorage());

export function currentContext(): Context | undefined {
  const context = storage.getStore();
  // What an execution left running is real from its commit on, like the rest of a direct call.
  return context?.scope?.committed ? { ...context, scope: undefined } : context;
}

export function currentScope(): Scope | undefined {
  const scope = storage.getStore()?.scope;
  return scope?.committed ? undefined : scope;
}

export function inContext<T>(context: Context, work: () => T): T {
  return storage.run(context, work);
}

/** Sets the context for the rest of the callback that is running. */
export function enterContext(context: Context): void {
  if (storage.getStore() !== context) storage.enterWith(context);
}

/**
 * Runs code as if no plan were being previewed or executed. Its writes and effects are real, even in a preview.
 * It is for starting timers and workers that outlive the request.
 */
export function outsideScope<T>(work: () => T): T {
  return currentContext() ? inContext({}, work) : work();
}
