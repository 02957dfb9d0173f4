import type { ExecutionContext } from '@nestjs/common';
import type { Context } from '../capture/context.js';
import type { Scope } from '../capture/scope.js';

/** Joins a replay to the interceptor that meets it. It is keyed on an in-memory socket, so no client can forge one. */
export class Ticket {
  static readonly #bySocket = new WeakMap<object, Ticket>();

  /** The async context of the whole replay. It has no scope until exception filters need one. */
  readonly context: Context = {};
  /** Resolves when the request has passed its guards. */
  readonly arrival: Promise<ExecutionContext>;
  /** Resolves if the handler is to run. */
  readonly clearance: Promise<Scope>;
  arrive!: (context: ExecutionContext) => void;
  clear!: (scope: Scope) => void;
  exception: unknown;

  constructor() {
    this.arrival = new Promise((resolve) => (this.arrive = resolve));
    this.clearance = new Promise((resolve) => (this.clear = resolve));
  }

  static of(socket: object): Ticket | undefined {
    return Ticket.#bySocket.get(socket);
  }

  attach(socket: object): void {
    Ticket.#bySocket.set(socket, this);
  }
}
