import { AsyncResource } from 'node:async_hooks';
import type { ExecutionContext } from '@nestjs/common';
import { currentContext, type Context } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';

/** A replayed request that has passed its middleware and guards. */
export interface Arrival {
  readonly context: ExecutionContext;
  /** The async context as middleware and guards left it. */
  readonly resource: AsyncResource;
}

/** Links a replayed request to `ScopeInterceptor`, which pauses it. No client can forge its key, a socket in memory. */
export class PendingReplay {
  static readonly #bySocket = new WeakMap<object, PendingReplay>();

  /** The async context of the whole replay. It has no scope until exception filters need one. */
  readonly context: Context = { connections: currentContext()?.connections };
  readonly arrival: Promise<Arrival>;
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
