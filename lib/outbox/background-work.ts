import { outsideScope } from '../scope/context.js';
import { logger } from '../scope/logger.js';

/** The outbox's tasks and timers, which no request waits for. */
export class BackgroundWork {
  readonly #running = new Set<Promise<void>>();
  readonly #timers = new Set<NodeJS.Timeout>();
  #stopped = false;

  /** Whether the app is shutting down. Tasks may finish what they have begun, and should begin nothing more. */
  get stopped(): boolean {
    return this.#stopped;
  }

  /** Runs a task that `idle` waits for. A failure is only logged, since a lease that runs out is retried. */
  run(work: () => Promise<unknown>): Promise<void> {
    const task: Promise<void> = outsideScope(work)
      .then(
        () => undefined,
        (error: unknown) => logger.warn(`The outbox could not be reached: ${String(error)}`),
      )
      .finally(() => this.#running.delete(task));
    this.#running.add(task);
    return task;
  }

  after(delay: number, work: () => void): void {
    if (this.#stopped) return;
    const timer = setTimeout(() => {
      this.#timers.delete(timer);
      work();
    }, delay).unref();
    this.#timers.add(timer);
  }

  /** Resolves once no task is running. Timers that are waiting do not count. */
  async idle(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running);
  }

  stop(): void {
    this.#stopped = true;
    for (const timer of this.#timers) clearTimeout(timer);
  }
}
