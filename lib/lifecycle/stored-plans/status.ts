import type { Plan } from '../../plan/plan.js';
import { problem, refusal, type PlanError } from '../../plan/problem.js';
import type { Database, StoredPlan } from '../../postgres/index.js';
import { ANONYMOUS, withoutSecrets } from '../anonymous.js';
import type { CanApprove } from '../approval/approval.js';
import { namesIn } from '../combined-operation.js';
import type { Services } from '../services.js';

export function planNotFound(): PlanError {
  const repair = 'Check the plan id and the credentials, or preview the request again.';
  return refusal('plan_not_found', 'This caller has no such plan.', repair);
}

/** Finds a plan for its caller or an approver. Anyone else gets `plan_not_found`, as if it did not exist. */
export async function findPlan(
  { plans }: Database,
  id: string,
  caller: string,
  canApprove?: CanApprove,
): Promise<StoredPlan> {
  const stored = /^plan_[\da-f]{32}$/.test(id) ? await plans.find(id) : undefined;
  if (stored && (stored.caller === caller || (await mayApprove(stored, canApprove))))
    return withoutSecrets(stored);
  throw planNotFound();
}

/** A plan of several operations is asked about as each of them. Only `true` allows, since the app may return anything. */
export async function mayApprove(stored: StoredPlan, canApprove: CanApprove | undefined): Promise<boolean> {
  const plan = currentPlan(stored);
  for (const operation of namesIn(plan.operation))
    if ((await canApprove?.({ ...plan, operation }, stored.caller)) !== true) return false;
  return true;
}

export function planExpired({ expires_at }: Plan): PlanError {
  return refusal('plan_expired', `The plan expired at ${expires_at}.`, 'Preview the request again.');
}

export function isExpired({ expires_at }: Plan): boolean {
  return Date.parse(expires_at!) <= Date.now();
}

/** The plan with its present status. Its reads are not checked again. A stranger is not told who has approved it. */
export function currentPlan({ caller, plan, outcome, approval }: StoredPlan): Plan {
  const status = outcome?.status ?? (isExpired(plan) ? 'expired' : approval ? 'ready' : plan.status);
  const shown = approval && caller === ANONYMOUS ? { approved_at: approval.approved_at } : approval;
  return { ...plan, approval: { ...plan.approval, ...shown }, status, executable: status === 'ready' };
}

export async function revoke(services: Services, stored: StoredPlan, by: string): Promise<Plan> {
  const { id, caller, outcome } = stored;
  const detail = by === caller ? 'The plan was revoked.' : `The plan was rejected by ${by}.`;
  const revoked = problem('plan_revoked', detail, 'Preview the request again if it is still wanted.');
  await services.database.outcomes.refuse(id, { status: 'revoked', problem: revoked });
  const plan = currentPlan(await findPlan(services.database, id, caller));
  if (plan.status === 'revoked' && !outcome) services.events.emit('plan.revoked', { plan, caller });
  if (plan.status !== 'executed') return plan;
  const repair = 'Plan a request that undoes it.';
  throw refusal('plan_executed', 'The plan has been executed, so it cannot be revoked.', repair);
}
