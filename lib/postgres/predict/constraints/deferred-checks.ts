import type { LateCheck } from './late-constraints.js';

type Deferrable = LateCheck['constraint'];

/** Which constraints wait for the end of the app's transaction, and the checks that are waiting. */
export class DeferredChecks {
  #all: boolean | undefined;
  #named: ReadonlyMap<string, boolean> = new Map();
  #waiting: LateCheck[] = [];

  isDeferred({ name, deferrable, deferred }: Deferrable): boolean {
    return deferrable && (this.#named.get(name) ?? this.#all ?? deferred);
  }

  /** Keeps the deferred checks, and returns the others. */
  postpone(checks: readonly LateCheck[]): LateCheck[] {
    this.#waiting.push(...checks.filter(({ constraint }) => this.isDeferred(constraint)));
    return checks.filter(({ constraint }) => !this.isDeferred(constraint));
  }

  /** `SET CONSTRAINTS`, where no names means all. Returns the checks that are now due. */
  set(names: readonly string[], deferred: boolean): LateCheck[] {
    if (names.length === 0) this.#all = deferred;
    this.#named = new Map(
      names.length === 0 ? [] : [...this.#named, ...names.map((name) => [name, deferred] as const)],
    );
    const waiting = this.#waiting;
    this.#waiting = [];
    return this.postpone(waiting);
  }

  /** Ends the transaction. Returns every check that was waiting. */
  end(): LateCheck[] {
    const due = this.set([], false);
    this.#all = undefined;
    return due;
  }

  checkpoint(): () => void {
    const [all, named, waiting, length] = [this.#all, this.#named, this.#waiting, this.#waiting.length];
    return () => {
      [this.#all, this.#named, this.#waiting] = [all, named, waiting.slice(0, length)];
    };
  }
}
