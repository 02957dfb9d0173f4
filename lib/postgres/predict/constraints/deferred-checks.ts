import type { DeferredTrigger } from '../triggers/after-row.js';
import type { LateCheck } from './late-constraints.js';

export type Deferred = LateCheck | DeferredTrigger;

/** Which constraints wait for the end of the app's transaction, and the checks and triggers that are waiting. */
export class DeferredChecks {
  #all: boolean | undefined;
  #named: ReadonlyMap<string, boolean> = new Map();
  #waiting: Deferred[] = [];

  get waiting(): readonly Deferred[] {
    return this.#waiting;
  }

  isDeferred({ name, deferrable, deferred }: Deferred['constraint']): boolean {
    return deferrable && (this.#named.get(name) ?? this.#all ?? deferred);
  }

  /** Keeps the deferred checks, and returns the others. */
  postpone<Check extends Deferred>(checks: readonly Check[]): Check[] {
    this.#waiting.push(...checks.filter(({ constraint }) => this.isDeferred(constraint)));
    return checks.filter(({ constraint }) => !this.isDeferred(constraint));
  }

  /** `SET CONSTRAINTS`, where no names means all. Returns the checks that are now due. */
  set(names: readonly string[], deferred: boolean): Deferred[] {
    if (names.length === 0) this.#all = deferred;
    this.#named = new Map(
      names.length === 0 ? [] : [...this.#named, ...names.map((name) => [name, deferred] as const)],
    );
    const waiting = this.#waiting;
    this.#waiting = [];
    return this.postpone(waiting);
  }

  /** Puts every constraint back to its own timing, for the next transaction. */
  reset(): void {
    [this.#all, this.#named] = [undefined, new Map()];
  }

  checkpoint(): () => void {
    const [all, named, waiting, length] = [this.#all, this.#named, this.#waiting, this.#waiting.length];
    return () => {
      [this.#all, this.#named, this.#waiting] = [all, named, waiting.slice(0, length)];
    };
  }
}
