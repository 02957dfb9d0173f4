import { getHeapStatistics } from 'node:v8';
import type { Limits } from './limits.js';
import { refusal, type PlanError } from './problem.js';
import { Semaphore } from './semaphore.js';

/** How much of the process all of its previews and executions may take together. */
export interface CapacityOptions {
  /** Pooled connections, and so runs at once. By default two thirds of the pool. One is always left to other routes. */
  readonly connections: number;
  /** Bytes of heap for large plans. By default half of the heap's limit. */
  readonly memory: number;
  /** Milliseconds for which a request waits in a queue that does not move, before it gets `busy`. Default 3,000. */
  readonly wait: number;
}

export const DEFAULT_CAPACITY: CapacityOptions = {
  connections: Infinity,
  memory: getHeapStatistics().heap_size_limit / 2,
  wait: 3000,
};

/**
 * Admits runs. A run keeps its connection while its handler waits, perhaps for another request that needs one too. So
 * runs must never have the whole pool.
 */
export class Capacity {
  readonly #runs: Semaphore;

  constructor(
    private readonly options: CapacityOptions,
    private readonly limits: Limits,
    poolSize: number,
  ) {
    const wanted = options.connections === Infinity ? Math.floor((poolSize * 2) / 3) : options.connections;
    this.#runs = new Semaphore(Math.max(1, Math.min(wanted, poolSize - 1)));
  }

  /** Throws `busy` if the run's turn does not come. */
  async admit<T>(run: () => Promise<T>): Promise<T> {
    if (!(await this.#runs.acquire(this.options.wait, Math.max(this.options.wait, this.limits.duration))))
      throw atCapacity('connections');
    return run().finally(() => this.#runs.release());
  }
}

function atCapacity(resource: 'connections' | 'memory'): PlanError {
  const detail = `This instance is using all the ${resource} that it has for plans. Nothing was written.`;
  return refusal('busy', detail, 'Send the same request again in a moment.');
}
