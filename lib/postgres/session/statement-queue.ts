import { STALL_TIME } from '../../plan/limits.js';

type Job = () => Promise<void>;

interface OpenTransaction {
  readonly owner: object;
  /** The statements of its own runner, and those sent from inside its `transaction()` callback. */
  readonly own: Job[];
  /** Other runners' statements that arrived while it was open. The code that opened it may be waiting for them. */
  readonly outsiders: Job[];
  /** It has a `transaction()` callback, so every statement from inside it can be recognised. */
  hasCallback: boolean;
}

/**
 * Shares one connection among the query runners of a run. Statements go one at a time, and transactions queue.
 * Work that an open transaction is itself waiting for joins it, since queueing that would deadlock.
 */
export class StatementQueue {
  readonly #holders: OpenTransaction[] = [];
  readonly #waiting: Job[] = [];
  #busy = false;
  #cancelWait: (() => void) | undefined;

  /** `within` is the runner whose transaction callback the work comes from. */
  enqueue<T>(owner: object, within: object | undefined, work: () => Promise<T> | T): Promise<T> {
    return new Promise((resolve, reject) => {
      const holder = this.#holderOf(owner) ?? this.#holderOf(within);
      const queue = holder?.own ?? this.#queueForOutsiders;
      queue.push(() => Promise.resolve().then(work).then(resolve, reject));
      this.#next();
    });
  }

  hold(owner: object): void {
    this.#holders.push({ owner, own: [], outsiders: [], hasCallback: false });
  }

  /** Call it as a runner's `transaction()` callback starts. What has arrived until then comes from outside it. */
  noteCallback(owner: object): void {
    const holder = this.#holderOf(owner);
    if (!holder) return;
    holder.hasCallback = true;
    for (const job of holder.outsiders.splice(0)) this.#waiting.push(job);
    this.#next();
  }

  /** Ends the innermost transaction. What was waiting on it moves to the one around it. */
  release(): void {
    const { own, outsiders } = this.#holders.pop()!;
    const queue = this.#holders.at(-1)?.own ?? this.#waiting;
    for (const job of [...own, ...outsiders]) queue.push(job);
  }

  /** Ends every transaction, so that nothing is left waiting. */
  releaseAll(): void {
    while (this.#holders.length > 0) this.release();
    this.#next();
  }

  /** The queue for a statement that belongs to no open transaction. It never joins one that has a callback. */
  get #queueForOutsiders(): Job[] {
    const top = this.#holders.at(-1);
    return top && !this.#holders.some(({ hasCallback }) => hasCallback) ? top.outsiders : this.#waiting;
  }

  #holderOf(owner: object | undefined): OpenTransaction | undefined {
    return this.#holders.findLast((holder) => holder.owner === owner);
  }

  #next(): void {
    if (this.#busy) return;
    this.#cancelWait?.();
    const top = this.#holders.at(-1);
    const ready = top?.own ?? this.#waiting;
    if (ready.length > 0) return this.#run(ready);
    if (!top) return;
    if (top.outsiders.length > 0) {
      const immediate = setImmediate(() => this.#run(top.outsiders));
      this.#cancelWait = () => clearImmediate(immediate);
      return;
    }
    const stalled = [
      ...this.#holders.flatMap(({ own, outsiders }) => [outsiders, own]).toReversed(),
      this.#waiting,
    ].find((queue) => queue.length > 0);
    const timer = stalled && setTimeout(() => this.#run(stalled), STALL_TIME);
    this.#cancelWait = () => clearTimeout(timer);
  }

  #run(queue: Job[]): void {
    this.#busy = true;
    void queue.shift()!().then(() => {
      this.#busy = false;
      this.#next();
    });
  }
}
