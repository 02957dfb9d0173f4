import { refusal } from '../plan/problem.js';

/** The previews and executions under way, so that shutdown can let them finish. */
export class InFlightRequests {
  readonly #running = new Set<Promise<unknown>>();
  #closed = false;

  async track<T>(work: () => Promise<T>): Promise<T> {
    const detail = 'This instance is shutting down. Nothing was done.';
    if (this.#closed) throw refusal('busy', detail, 'Send the same request again.');
    const promise = work();
    this.#running.add(promise);
    return promise.finally(() => this.#running.delete(promise));
  }

  async close(): Promise<void> {
    this.#closed = true;
    await Promise.allSettled(this.#running);
  }
}
