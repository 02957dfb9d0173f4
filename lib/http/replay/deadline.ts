import { refusal } from '../../plan/problem.js';

/** The time that a replayed request has for its middleware, its guards and the module's `caller`, all together. */
export class ReplayDeadline {
  readonly #passed: Promise<never>;
  #timer: NodeJS.Timeout | undefined;

  constructor(duration: number) {
    const detail = `The app's middleware and guards took more than ${duration} ms. The handler did not run, and nothing was committed.`;
    const repair =
      "Send the same request again. If they need longer, raise limits.duration in PlannableModule's options.";
    this.#passed = new Promise((_resolve, reject) => {
      this.#timer = setTimeout(() => reject(refusal('busy', detail, repair)), duration);
    });
  }

  /** Settles as the first of these steps does, or rejects with `busy` when the time is up. */
  race<T>(...steps: readonly Promise<T>[]): Promise<T> {
    return Promise.race([...steps, this.#passed]);
  }

  /** Starts the time anew, unless it has been cancelled. */
  restart(): void {
    this.#timer?.refresh();
  }

  cancel(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}
