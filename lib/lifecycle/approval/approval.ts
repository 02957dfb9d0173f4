import type { Plan, PlanListing } from '../../plan/plan.js';
import { PlanError, refusal } from '../../plan/problem.js';
import type { StoredPlan } from '../../postgres/index.js';
import type { Services } from '../services.js';
import { invalidCursor } from '../stored-plans/listings.js';
import { currentPlan, findPlan, isExpired, mayApprove, planExpired } from '../stored-plans/status.js';

const LISTED = 50;

/** How many batches one request looks through for a plan of this approver's, since each plan costs a `canApprove`. */
const BATCHES = 20;

/** Whether the person asking may approve this plan, and so read and revoke it. */
export type CanApprove = (plan: Plan, proposer: string) => boolean | Promise<boolean>;

/** Approves one plan, and no other for the same request. A repeat changes nothing. */
export async function approve(services: Services, stored: StoredPlan, approver: string): Promise<Plan> {
  const { id, caller, plan, outcome, approval } = stored;
  if (approver === caller) {
    const detail = 'A plan cannot be approved by the caller who made it.';
    throw refusal('self_approval', detail, 'Ask someone else to approve it.');
  }
  if (outcome && outcome.status !== 'executed') throw new PlanError(outcome.problem);
  if (!outcome && isExpired(plan)) throw planExpired(plan);
  if (approval || !plan.approval.required) return withApprover(stored);

  const isFirst = await services.database.plans.approve(id, {
    approved_by: approver,
    approved_at: new Date().toISOString(),
  });
  const approved = withApprover(await findPlan(services.database, id, caller));
  if (isFirst) services.events.emit('plan.approved', { plan: approved, caller });
  return approved;
}

function withApprover(stored: StoredPlan): Plan {
  const plan = currentPlan(stored);
  return { ...plan, approval: { ...plan.approval, ...stored.approval } };
}

/** The plans that wait for this person, oldest first. A page may be short, or empty, and still have a `next`. */
export async function awaitingApproval(
  { database, plansPath }: Services,
  approver: string,
  canApprove: CanApprove,
  cursor = '0',
): Promise<PlanListing> {
  if (!/^\d{1,18}$/.test(cursor)) throw invalidCursor();
  let waiting: StoredPlan[] = [];
  let after: string | undefined = cursor;
  for (let batch = 0; batch < BATCHES && after !== undefined && waiting.length === 0; batch++) {
    const { found, last } = await database.plans.awaitingApproval(after, LISTED);
    const others = found.filter(({ caller }) => caller !== approver);
    const allowed = await Promise.all(others.map((stored) => mayApprove(stored, canApprove)));
    waiting = others.filter((_stored, at) => allowed[at]);
    after = last;
  }
  const next = after === undefined ? null : `${plansPath}?cursor=${after}`;
  return { plans: waiting.map(listingOf), next };
}

function listingOf(stored: StoredPlan): PlanListing['plans'][number] {
  const { plan_id, operation, status, summary, expires_at, approval, links } = currentPlan(stored);
  return { plan_id, operation, status, summary, expires_at, approval, links };
}
