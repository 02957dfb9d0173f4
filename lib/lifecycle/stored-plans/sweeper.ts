import type { Database } from '../../postgres/index.js';
import { outsideScope } from '../../scope/context.js';
import { logger } from '../../scope/logger.js';
import { hidesNothing, redactPage } from './listings.js';
import { LISTING_PAGE, listReads } from './manifest.js';

export interface RetentionOptions {
  /** Milliseconds after its outcome that a plan's request, hidden values and result are erased. Default 24 hours. */
  readonly eraseAfter: number;
  /** Milliseconds after it expires, is revoked, goes stale or fails that a plan is deleted. Default 1 hour. */
  readonly deleteAfter: number;
  /** Milliseconds after its execution that a plan is deleted, once its effects are delivered. By default it is kept. */
  readonly deleteExecutedAfter: number;
  /** Milliseconds between sweeps. Default 1 minute. */
  readonly interval: number;
}

export const DEFAULT_RETENTION: RetentionOptions = {
  eraseAfter: 86_400_000,
  deleteAfter: 3_600_000,
  deleteExecutedAfter: Infinity,
  interval: 60_000,
};

/** Deletes what has ended, erases what is no longer needed, and moves the rest to the newest secret. */
export class Sweeper {
  #timer: NodeJS.Timeout | undefined;
  #sweeping: Promise<void> = Promise.resolve();
  #stopped = false;
  #rotated = false;

  constructor(
    private readonly database: Database,
    private readonly options: RetentionOptions,
  ) {}

  start(): void {
    if (this.#stopped) return;
    const sweep = (): void => {
      this.#sweeping = this.sweep()
        .catch((error: unknown) =>
          logger.warn(`The sweep of old plans failed, and will be tried again: ${String(error)}`),
        )
        .then(() => this.start());
    };
    this.#timer = outsideScope(() => setTimeout(sweep, this.options.interval).unref());
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    clearTimeout(this.#timer);
    await this.#sweeping;
  }

  /** Any number of instances may sweep at once. */
  async sweep(): Promise<void> {
    const { retention, quotas, guesses } = this.database;
    const { deleteAfter, deleteExecutedAfter } = this.options;
    await this.#untilDone(() => retention.deleteUnexecuted(deleteAfter));
    if (deleteExecutedAfter < Infinity)
      await this.#untilDone(() => retention.deleteExecuted(deleteExecutedAfter));
    await this.#untilDone(() => quotas.releaseLapsed(deleteAfter));
    await this.#untilDone(() => this.#eraseBatch());
    await guesses.forget();
    const batches = retention.reseal();
    if (!batches || this.#stopped) return;
    let resealed = 0;
    for await (const count of batches) {
      if (this.#stopped) return;
      resealed += count;
    }
    if (resealed === 0 && !this.#rotated)
      logger.log('Nothing that is kept is encrypted with an older secret any more.');
    this.#rotated = resealed === 0;
  }

  async #untilDone(batch: () => Promise<number>): Promise<void> {
    for (let count = 1; count > 0 && !this.#stopped;) count = await batch();
  }

  async #eraseBatch(): Promise<number> {
    const { retention, digest } = this.database;
    const ids = await retention.dueForErasure(this.options.eraseAfter);
    for (const id of ids) {
      if (this.#stopped) break;
      await retention.erase(id, {
        keep: (inputs) => new Map([[LISTING_PAGE, listReads(inputs, digest)]]),
        redact: (page) => redactPage(page, digest),
        hidesNothing,
      });
    }
    return ids.length;
  }
}
