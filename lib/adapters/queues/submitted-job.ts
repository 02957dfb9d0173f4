import { AsyncResource } from 'node:async_hooks';
import { currentScope } from '../../scope/context.js';

export type Callable<This = unknown> = (this: This, ...args: unknown[]) => unknown;

/**
 * A job in a queue that requests share. Such a queue starts each job in the async context of the one before, so this
 * keeps the submitter's. A direct call needs it as much as a run does, since its job may be next after a preview's.
 */
export class SubmittedJob {
  readonly #context = new AsyncResource('PlannableJob');
  readonly #release = currentScope()?.pendingWork.hold();

  /** Makes a function run in the submitter's context. Its arity is kept, since queues tell callback style by it. */
  bind<Value>(value: Value): Value {
    if (typeof value !== 'function') return value;
    return new Proxy(value as Value & Callable, {
      apply: (original, self, args: unknown[]) => this.#context.runInAsyncScope(original, self, ...args),
    });
  }

  /** Like `bind`, for the callback that ends the job. */
  bindLast(callback: Callable): Callable {
    return new Proxy(this.bind(callback), {
      apply: (bound, self, args: unknown[]) => {
        this.#release?.();
        return bound.apply(self, args);
      },
    });
  }

  /** Calls a queue's method. The submitter's run waits until the promise that it returns has settled. */
  until(submit: () => unknown): unknown {
    if (!this.#release) return submit();
    try {
      return Promise.resolve(submit()).finally(this.#release);
    } catch (error) {
      this.#release();
      throw error;
    }
  }
}
