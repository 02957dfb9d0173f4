import type { Attempt, CheckName } from '../../plan/plan.js';
import { PlanError } from '../../plan/problem.js';
import { isTransient } from '../../postgres/index.js';

/** Notes the checks of one attempt to execute, for the manifest's history. */
export class AttemptLog {
  readonly #at = new Date().toISOString();
  readonly #checks: { check: CheckName; passed: boolean }[] = [];

  constructor(readonly isRetry: boolean) {}

  async check<T>(check: CheckName, work: () => T | Promise<T>): Promise<T> {
    const entry = { check, passed: false };
    this.#checks.push(entry);
    const result = await work();
    entry.passed = true;
    return result;
  }

  committed(): Attempt {
    return { at: this.#at, checks: this.#checks, outcome: 'committed', conflicts: [] };
  }

  failed(error: unknown): Attempt {
    const { code, conflicts = [] } =
      error instanceof PlanError ? error.problem : { code: isTransient(error) ? 'retried' : 'refused' };
    return { at: this.#at, checks: this.#checks, outcome: code, conflicts };
  }
}
