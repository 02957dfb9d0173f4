import { setImmediate } from 'node:timers';
import type { Scope } from '../../scope/scope.js';
import { refuseOrAwaitCommit, undeclaredEffect } from '../undeclared-effect.js';

export type Outcome = Readonly<{ error?: NodeJS.ErrnoException | null; result?: unknown }>;

/** Node's object for a call with a callback. */
interface FileRequest {
  oncomplete: (this: FileRequest, ...outcome: [error: Error | null, result?: unknown]) => void;
}

/**
 * One call to Node's `fs` binding. Its last argument tells its form: a request object for a callback, a symbol for a
 * promise, and anything else for a synchronous call.
 */
export class BindingCall {
  readonly #request: FileRequest | undefined;
  readonly #isPromised: boolean;

  constructor(
    args: readonly unknown[],
    private readonly invoke: () => unknown,
  ) {
    const last = args.at(-1);
    this.#isPromised = typeof last === 'symbol';
    this.#request =
      typeof last === 'object' && last && 'oncomplete' in last ? (last as FileRequest) : undefined;
  }

  /** Makes the call, and reports how it ended before its caller hears. */
  make(report: (outcome: Outcome) => void): unknown {
    const succeed = (result: unknown): unknown => {
      report({ result });
      return result;
    };
    const fail = (error: unknown): never => {
      report({ error: error as Error });
      throw error;
    };
    if (this.#request) {
      const { oncomplete } = this.#request;
      this.#request.oncomplete = function (...outcome) {
        report({ error: outcome[0], result: outcome[1] });
        oncomplete.apply(this, outcome);
      };
    }
    let returned: unknown;
    try {
      returned = this.invoke();
    } catch (error) {
      fail(error);
    }
    if (this.#request) return returned;
    return this.#isPromised ? (returned as Promise<unknown>).then(succeed, fail) : succeed(returned);
  }

  /** Fails the call in the way of its form. A throw would be an uncaught exception where Node expects a callback. */
  refuse(scope: Scope, kind: 'file' | 'overwrite', path: string): unknown {
    const request = this.#request;
    if (!request && !this.#isPromised) throw undeclaredEffect(scope, kind, path);
    const made = refuseOrAwaitCommit(scope, kind, path).then(this.invoke);
    if (!request) return made;
    scope.pendingWork.forget(request);
    return void made.catch((error: Error) => setImmediate(() => request.oncomplete(error)));
  }
}
