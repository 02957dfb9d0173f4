import { STALL_TIME } from '../../plan/limits.js';

type Job = () => Promise<void>;

interface OpenTransaction {
  readonly owner: object;
  /** Work of its own, and work from inside its callback. */
  readonly own: Job[];
  /** Work that arrived while it was open, and may come from the code that opened it. */
  readonly guests: Job[];
  /** It has a callback, so all work from inside it is known. */
  enclosed: boolean;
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
      const queue = holder?.own ?? this.#strangers;
      queue.push(() => Promise.resolve().then(work).then(resolve, reject));
      this.#next();
    });
  }

  hold(owner: object): void {
    this.#holders.push({ owner, own: [], guests: [], enclosed: false });
  }

  /** Its callback is about to start, so what has arrived so far comes from elsewhere. */
  enclose(owner: object): void {
    const holder = this.#holderOf(owner);
    if (!holder) return;
    holder.enclosed = true;
    for (const job of holder.guests.splice(0)) this.#waiting.push(job);
    this.#next();
  }

  /** Ends the innermost transaction. What was waiting on it moves to the one around it. */
  release(): void {
    const { own, guests } = this.#holders.pop()!;
    const queue = this.#holders.at(-1)?.own ?? this.#waiting;
    for (const job of [...own, ...guests]) queue.push(job);
  }

  /** Where work goes that belongs to no open transaction. It never joins one that has a callback. */
  get #strangers(): Job[] {
    const top = this.#holders.at(-1);
    return top && !this.#holders.some(({ enclosed }) => enclosed) ? top.guests : this.#waiting;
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
    if (top.guests.length > 0) {
      const immediate = setImmediate(() => this.#run(top.guests));
      this.#cancelWait = () => clearImmediate(immediate);
      return;
    }
    const stalled = [
      ...this.#holders.flatMap(({ own, guests }) => [guests, own]).toReversed(),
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
