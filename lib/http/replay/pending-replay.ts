import { AsyncResource } from 'node:async_hooks';
import type { ExecutionContext } from '@nestjs/common';
import type { CallerId } from '../../lifecycle/caller.js';
import type { Step } from '../../lifecycle/operation.js';
import type { IssueInput } from '../../plan/issue.js';
import type { PlanError } from '../../plan/problem.js';
import { currentContext, type Context } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';
import type { RawResponse } from '../responses.js';

/** A replayed request that has passed its middleware and guards. */
export interface Arrival {
  readonly context: ExecutionContext;
  /** The async context as middleware and guards left it. */
  readonly resource: AsyncResource;
}

/** What an answer amounts to. */
export interface Verdict {
  /** Under the status that a route would have given it. */
  readonly response: RawResponse;
  readonly issues: readonly IssueInput[];
  /** The library's own refusal, if that is why it failed. */
  readonly refusal?: PlanError;
}

/** Stands for an endpoint that is no Nest route, and that finds what to run in the request's body, as GraphQL's does. */
export interface Dispatcher {
  /** What the request asks for, once it has arrived. */
  readonly subject: Step;
  /** What its handlers have in the request's place. */
  readonly context: object;
  identified(caller: CallerId | undefined): void;
  /** Without a scope, the answer has come before the request arrived. */
  judge(response: RawResponse, scope?: Scope): Verdict;
  /** Makes a request that has arrived give an answer without running. */
  abandon(): void;
}

/** Links a replayed request to `ScopeInterceptor`, which pauses it. No client can forge its key, a socket in memory. */
export class PendingReplay {
  static readonly #bySocket = new WeakMap<object, PendingReplay>();

  /** The async context of the whole replay. It has no scope until exception filters need one. */
  readonly context: Context = { connections: currentContext()?.connections };
  readonly arrival: Promise<Arrival>;
  dispatcher: Dispatcher | undefined;
  /** What the handler threw in its latest run. */
  exception: unknown;
  #arrive!: (arrival: Arrival) => void;
  #resolveScope: ((scope: Scope) => void) | undefined;
  #scope: Promise<Scope>;

  constructor() {
    this.arrival = new Promise((resolve) => (this.#arrive = resolve));
    this.#scope = new Promise((resolve) => (this.#resolveScope = resolve));
  }

  static of(socket: object): PendingReplay | undefined {
    return PendingReplay.#bySocket.get(socket);
  }

  get hasRun(): boolean {
    return this.#resolveScope === undefined;
  }

  attach(socket: object): void {
    PendingReplay.#bySocket.set(socket, this);
  }

  /** Called when the request reaches the interceptor. Resolves to the handler's scope, if the handler is to run. */
  arrive(context: ExecutionContext): Promise<Scope> {
    this.#arrive({ context, resource: new AsyncResource('plannable-replay') });
    return this.#scope;
  }

  /** Gives the handler's next run its scope. */
  start(scope: Scope): void {
    this.#resolveScope?.(scope);
    [this.#resolveScope, this.#scope] = [undefined, Promise.resolve(scope)];
    [this.exception, this.context.scope] = [undefined, undefined];
  }
}
