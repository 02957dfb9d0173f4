import { getHeapStatistics } from 'node:v8';
import type { Limits } from './limits.js';
import { refusal, type PlanError } from './problem.js';
import { Semaphore } from './semaphore.js';

/** How much of the process all of its previews and executions may take together. */
export interface CapacityOptions {
  /** Pooled connections, and so runs at once. By default two thirds of the pool. One is always left to other routes. */
  readonly connections: number;
  /** Bytes of heap that large plans share. One plan at a time may go beyond it. By default an eighth of the heap's limit. */
  readonly memory: number;
  /** Milliseconds for which a request waits in a queue that does not move, before it gets `busy`. Default 5,000. */
  readonly wait: number;
}

export const DEFAULT_CAPACITY: CapacityOptions = {
  connections: Infinity,
  memory: getHeapStatistics().heap_size_limit / 8,
  wait: 5000,
};

/** Is told of the bytes that a run takes on. If it gives a promise, the run must wait, and is refused if that rejects. */
export type MemoryMeter = (bytes: number) => Promise<void> | undefined;

/** A run that has taken on no more bytes than this never waits for memory. */
const SMALL_RUN = 2 * 2 ** 20;

/** Once runs hold this much, the larger ones take turns if they can. The garbage collector's pauses grow with the heap. */
const CROWDED = 16 * 2 ** 20;

/** The bytes that runs hold. The heap is the process's, so its apps share the count. */
let memoryInUse = 0;

/** Admits runs, and holds back those that grow too large to go on side by side. */
export class Capacity {
  /** A run keeps its connection while it waits, perhaps for a request that needs one, so runs never get them all. */
  readonly #runs: Semaphore;
  /** One run may pass the memory budget, or runs that each held a part of it would all wait for each other. */
  readonly #beyondBudget = new Semaphore(1);

  constructor(
    private readonly options: CapacityOptions,
    private readonly limits: Limits,
    poolSize: number,
  ) {
    const wanted = options.connections === Infinity ? Math.floor((poolSize * 2) / 3) : options.connections;
    this.#runs = new Semaphore(Math.max(1, Math.min(wanted, poolSize - 1)));
  }

  /** Throws `busy` if the run's turn does not come. */
  async admit<T>(run: (meter: MemoryMeter) => Promise<T>): Promise<T> {
    const { wait, memory } = this.options;
    if (!(await this.#runs.acquire(wait, Math.max(wait, this.limits.duration))))
      throw atCapacity('connections');
    let taken = 0;
    let leave: Promise<boolean> | undefined;
    let hasWaited = false;
    const meter: MemoryMeter = (bytes) => {
      taken += bytes;
      memoryInUse += bytes;
      const limit = hasWaited ? memory : Math.min(memory, CROWDED);
      if (taken <= SMALL_RUN || memoryInUse <= limit || leave) return undefined;
      // The wait counts towards the run's own time limit.
      leave = this.#beyondBudget.acquire(wait, this.limits.duration / 2);
      return leave.then((isGiven) => {
        if (isGiven) return;
        if (memoryInUse > memory) throw atCapacity('memory');
        [leave, hasWaited] = [undefined, true];
      });
    };
    try {
      return await run(meter);
    } finally {
      memoryInUse -= taken;
      void leave?.then((isGiven) => isGiven && this.#beyondBudget.release());
      this.#runs.release();
    }
  }
}

function atCapacity(resource: 'connections' | 'memory'): PlanError {
  const detail = `This instance is using all the ${resource} that it has for plans. Nothing was written.`;
  return refusal('busy', detail, 'Send the same request again in a moment.');
}
