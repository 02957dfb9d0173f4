/** Lets a fixed number of callers in at once, first come, first served. */
export class Semaphore {
  readonly #waiting = new Set<(isAdmitted: boolean) => void>();
  #free: number;
  #releasedAt = 0;

  constructor(size: number) {
    this.#free = size;
  }

  /** Gives up, and resolves to false, once the queue has stood still for `patience` ms, or after `longest` ms in all. */
  acquire(patience = Infinity, longest = patience): Promise<boolean> {
    if (this.#free > 0) {
      this.#free--;
      return Promise.resolve(true);
    }
    const start = performance.now();
    return new Promise((resolve) => {
      let timer: NodeJS.Timeout | undefined;
      const settle = (isAdmitted: boolean): void => {
        clearTimeout(timer);
        this.#waiting.delete(settle);
        resolve(isAdmitted);
      };
      const check = (): void => {
        const left =
          Math.min(Math.max(start, this.#releasedAt) + patience, start + longest) - performance.now();
        if (left <= 0) settle(false);
        else if (left < Infinity) timer = setTimeout(check, left);
      };
      this.#waiting.add(settle);
      check();
    });
  }

  release(): void {
    const [next] = this.#waiting;
    this.#releasedAt = performance.now();
    if (next) next(true);
    else this.#free++;
  }
}
