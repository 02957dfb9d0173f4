import { setTimeout as sleep } from 'node:timers/promises';
import type { Execution } from '../../plan/plan.js';
import { busy, PlanError, refusal } from '../../plan/problem.js';
import { isTimeout, isTransient, type StoredPlan } from '../../postgres/index.js';
import { abortDecision, START_ANEW } from '../decisions/decisions.js';
import type { Services } from '../services.js';
import { isExpired, planExpired } from '../stored-plans/status.js';
import type { ReadyPlan } from './attempt.js';

export const ATTEMPTS = 15;

/** The plan's execution, if it has had one. Throws if the plan cannot be executed now, and is undefined if it can. */
export function earlierOutcome({ outcome, plan, approval }: StoredPlan): Execution | undefined {
  if (outcome?.status === 'executed') {
    // An execution in format 1 was stored with its cookies.
    const { result } = outcome.execution;
    const { 'set-cookie': _cookies, ...headers } = result.headers;
    return { ...outcome.execution, replayed: true, result: { ...result, headers } };
  }
  if (outcome) throw new PlanError(outcome.problem);
  if (isExpired(plan)) throw planExpired(plan);
  if (plan.approval.required && !approval) {
    const repair = `Ask an approver to open ${plan.links!.self}, and execute the plan once its status is ready.`;
    throw refusal('approval_required', `The plan needs approval. ${plan.approval.reasons.join(' ')}`, repair);
  }
  return undefined;
}

/** Deals with a failed attempt. Throws, unless the caller should read the plan's outcome and perhaps try again. */
export async function handleFailure(
  services: Services,
  { stored, inputs: { decisionId }, inDoubt }: ReadyPlan,
  error: unknown,
  tries: number,
): Promise<void> {
  const { id, plan, caller } = stored;
  // Nobody may be told that nothing was committed while a COMMIT whose answer was lost can still go through.
  const isLast = isTransient(error)
    ? tries === ATTEMPTS - 1
    : error instanceof PlanError && error.code === 'busy';
  if (inDoubt && isLast && (await services.database.outcomes.isDecided(id))) return;
  // The next attempt's claim waits for such a commit, and so learns its fate.
  if (isTransient(error)) return sleep(Math.random() * Math.min(10 * 2 ** tries, 500));
  if (isTimeout(error)) {
    // What timed out may be a COMMIT that still goes through, or the wait for another request's.
    if (await services.database.outcomes.isDecided(id)) return;
    throw busy('The execution ran out of time.');
  }
  if (error instanceof PlanError && (error.code === 'plan_stale' || error.code === 'plan_diverged')) {
    const problem =
      decisionId && error.code === 'plan_stale' ? { ...error.problem, repair: START_ANEW } : error.problem;
    const status = error.code === 'plan_stale' ? 'stale' : 'failed';
    if ((await services.database.outcomes.refuse(id, { status, problem })) !== status) return;
    services.events.emit('plan.refused', { planId: id, operation: plan.operation, caller, problem });
    if (decisionId) await abortDecision(services, { id: decisionId, caller }, problem.conflicts!);
    return;
  }
  // A guard may have refused only because a concurrent execute has just done the plan. Its outcome is then the answer.
  if (!(await services.database.plans.find(id))?.outcome) throw error;
}
