import { setTimeout as sleep } from 'node:timers/promises';
import { Semaphore } from '../plan/semaphore.js';

/** Milliseconds between looks for a free connection, and in all. A guard's unawaited query may hold one briefly. */
const [POLL_INTERVAL, LONGEST_WAIT] = [5, 2000];

const POOL_TOO_SMALL =
  "This request's middleware holds every connection of the pool, and a plan needs one more. Raise the data source's poolSize to 3 or more.";

/**
 * Limits how many plan requests hold pooled connections in their middleware and guards at once. Each also needs one
 * for its run, so without a limit they could fill the pool and all wait for each other.
 */
export class ConnectionQuota extends Semaphore {
  /** An execute can hold two: one for the request itself, and one for the request that it replays. */
  constructor(
    readonly dataSource: object,
    readonly poolSize: number,
  ) {
    super(Math.max(1, Math.floor((poolSize - 1) / 2)));
  }
}

/** The query runners that one plan request's middleware and guards have connected. */
export class RequestConnections {
  static readonly #owners = new WeakMap<object, RequestConnections>();
  /** What their queries gave, as text to search in. */
  readonly reads: string[] = [];
  readonly #runners = new Set<object>();
  #slot: Promise<unknown> | undefined;
  #ended = false;

  constructor(private readonly quota: ConnectionQuota) {}

  static noteReleased(runner: object): void {
    const owner = RequestConnections.#owners.get(runner);
    if (owner && owner.#runners.delete(runner) && owner.#runners.size === 0) owner.#giveBack();
  }

  /** Rejects if the request keeps the whole pool to itself, since its run would then wait for ever. */
  async waitForSpareConnection(): Promise<void> {
    for (let waited = 0; this.#runners.size >= this.quota.poolSize; waited += POLL_INTERVAL) {
      if (waited >= LONGEST_WAIT) throw new Error(POOL_TOO_SMALL);
      await sleep(POLL_INTERVAL);
    }
  }

  /** Resolves when the runner may take a connection. */
  async waitForSlot(runner: object, dataSource: object): Promise<void> {
    if (this.#ended || dataSource !== this.quota.dataSource) return;
    RequestConnections.#owners.set(runner, this);
    this.#runners.add(runner);
    await (this.#slot ??= this.quota.acquire());
  }

  /** Frees the request's slot when its response ends, even if the app keeps a runner for good. */
  end(): void {
    this.#ended = true;
    this.#runners.clear();
    this.#giveBack();
  }

  #giveBack(): void {
    void this.#slot?.then(() => this.quota.release());
    this.#slot = undefined;
  }
}
