import { setTimeout as sleep } from 'node:timers/promises';
import { Logger } from '@nestjs/common';
import { Blocker } from '../plan/issue.js';
import type { Json } from '../plan/json.js';
import type { Execution } from '../plan/plan.js';
import { PlanError, refusal } from '../plan/problem.js';
import { isTransient, sqlState } from '../postgres/errors.js';
import { AlreadyDecided } from '../store/outcomes.js';
import type { Script, StoredPlan } from '../store/plans.js';
import { attempt, type Committed } from './attempt.js';
import { CallLedger } from './inline.js';
import type { Admission } from './operation.js';
import type { Services } from './services.js';
import { findPlan, isExpired, planNotFound } from './status.js';
import { busy, divergence } from './verdict.js';

const ATTEMPTS = 10;
const logger = new Logger('Plannable');

/** Takes the stored request through the app's guards again, with the executing caller's credentials. */
export type Admit = (operation: string, input: Json) => Promise<Admission>;

/** Does the plan once. Every repeat, and every loser of a race, gets the outcome of the one that counted. */
export async function execute(
  services: Services,
  id: string,
  caller: string,
  admit: Admit,
): Promise<Execution> {
  const stored = await findPlan(services, id, caller);
  const earlier = earlierOutcome(stored);
  if (earlier) return earlier;
  const script = await services.plans.script(id, { withPages: true });
  if (!script) throw planNotFound();

  const ledger = new CallLedger(services, id, script.capture);
  try {
    for (let attempts = 0; attempts < ATTEMPTS; attempts++) {
      try {
        const committed = await admitAndAttempt(services, stored, script, admit, ledger);
        await followUp(services, committed);
        return committed.execution;
      } catch (error) {
        await settle(services, stored, error, attempts);
      }
      const outcome = earlierOutcome(await findPlan(services, id, caller));
      if (outcome) return outcome;
    }
    throw busy('The database was too contended to commit.');
  } finally {
    await ledger.close();
  }
}

function earlierOutcome({ outcome, plan }: StoredPlan): Execution | undefined {
  if (outcome?.status === 'executed') return { ...outcome.execution, replayed: true };
  if (outcome) throw new PlanError(outcome.problem);
  if (isExpired(plan))
    throw refusal('plan_expired', `The plan expired at ${plan.expires_at}.`, 'Preview the request again.');
  return undefined;
}

async function admitAndAttempt(
  services: Services,
  { id, plan, caller }: StoredPlan,
  script: Script,
  admit: Admit,
  ledger: CallLedger,
): Promise<Committed> {
  const admission = await admit(plan.operation, script.input);
  try {
    if (admission.caller !== caller || admission.operation.name !== plan.operation) throw planNotFound();
    await ledger.declare();
    return await services.database.use((connection) =>
      attempt(services, connection, admission, id, script, ledger),
    );
  } catch (error) {
    throw error instanceof Blocker ? divergence(admission.operation, error) : error;
  } finally {
    admission.close();
  }
}

/** Returns if the plan should be looked at again, and throws if this error is the answer. */
async function settle(
  services: Services,
  { id }: StoredPlan,
  error: unknown,
  attempts: number,
): Promise<void> {
  if (error instanceof AlreadyDecided) return;
  // This includes a COMMIT whose answer was lost: the next claim waits for it, and so finds out.
  if (isTransient(error)) return sleep(Math.random() * Math.min(10 * 2 ** attempts, 500));
  if (sqlState(error) === '57014') throw busy('The execution ran out of time.');
  if (error instanceof PlanError && (error.code === 'plan_stale' || error.code === 'plan_diverged')) {
    return void (await services.outcomes.refuse(id, {
      status: error.code === 'plan_stale' ? 'stale' : 'failed',
      problem: error.problem,
    }));
  }
  // A guard may have refused only because a twin of this request has just done the plan.
  if (!(await services.plans.find(id))?.outcome) throw error;
}

/** The plan is committed, so nothing here may fail the request. */
async function followUp({ courier }: Services, { execution, scope }: Committed): Promise<void> {
  for (const notify of scope.afterCommit) {
    await notify().catch((error: unknown) =>
      logger.error(`An after-commit subscriber failed: ${String(error)}`),
    );
  }
  const { calls } = scope.effects;
  if (calls.length > 0) await courier.dispatch(execution.plan_id, calls);
}
