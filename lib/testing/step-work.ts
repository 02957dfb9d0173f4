import { AsyncLocalStorage } from 'node:async_hooks';
import type { Server } from 'node:http';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { currentScope } from '../scope/context.js';
import { PendingWork, UNAWAITED_WAIT } from '../scope/pending-work.js';

const steps = new AsyncLocalStorage<StepWork>();

/** The timers and jobs that one step of the harness starts outside any run. A run waits for its own. */
export class StepWork {
  readonly #pending = new PendingWork(() => steps.getStore() === this && !currentScope());
  readonly #enter = (): void => steps.enterWith(this);

  /** The requests that `server` receives until `stop()` are part of the step. */
  constructor(private readonly server: Server | undefined) {
    server?.prependListener('request', this.#enter);
  }

  static get isRunning(): boolean {
    return steps.getStore() !== undefined;
  }

  run<T>(step: () => T): T {
    return steps.run(this, step);
  }

  /** Waits as long as a run would for the step's unawaited work, and for as long as `isBusy`, within that time. */
  async finished(isBusy: () => boolean): Promise<void> {
    const until = performance.now() + UNAWAITED_WAIT;
    let turns = 0;
    do await (turns++ < 100 ? setImmediate() : setTimeout(1));
    while (performance.now() <= until && (isBusy() || this.#pending.hasWorkDueBy(until)));
  }

  stop(): void {
    this.server?.off('request', this.#enter);
    this.#pending.stop();
  }
}
