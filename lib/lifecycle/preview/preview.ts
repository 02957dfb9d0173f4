import { createHash } from 'node:crypto';
import type { MemoryMeter } from '../../plan/capacity.js';
import { isAtLeast } from '../../plan/isolation.js';
import type { Plan } from '../../plan/plan.js';
import { PlanError, refusal } from '../../plan/problem.js';
import { isTimeout, isTransient, type Database } from '../../postgres/index.js';
import { traced } from '../../scope/tracing.js';
import { ANONYMOUS } from '../anonymous.js';
import { partsOf } from '../combined-operation.js';
import { abortDecision, findOpenDecision } from '../decisions/decisions.js';
import { agedInputs, changedSources } from '../freshness.js';
import { newId } from '../ids.js';
import type { HeldRequest } from '../operation.js';
import { isolationFor } from '../policy.js';
import type { Services } from '../services.js';
import { currentPlan } from '../stored-plans/status.js';
import { rejectIfLockedOut } from './guess-limit.js';
import { predict } from './predict.js';
import { present } from './present.js';
import type { PreviewRequest, PreviewResult, PreviewSubject } from './preview-result.js';

export interface PreviewOptions {
  readonly decisionId?: string | undefined;
  /** A repeat with the same key gives the same plan. */
  readonly idempotencyKey?: string | undefined;
}

/** Predicts what a request would do, and stores the plan unless it is blocked. */
export function preview(
  services: Services,
  held: HeldRequest,
  request: PreviewRequest,
  options: PreviewOptions = {},
): Promise<Plan> {
  return traced('preview', { 'plannable.operation': held.operation.name }, async (span) => {
    const plan = await services.inFlight
      .track(() => services.capacity.admit((meter) => makePlan(services, held, request, options, meter)))
      .catch(asBusy)
      .finally(() => held.close({ sendAnswer: true }));
    span.setAttributes({ 'plannable.plan_id': plan.plan_id ?? undefined, 'plannable.status': plan.status });
    return plan;
  });
}

async function makePlan(
  services: Services,
  held: HeldRequest,
  request: PreviewRequest,
  { decisionId, idempotencyKey }: PreviewOptions,
  meter: MemoryMeter,
): Promise<Plan> {
  const { database, events, policy } = services;
  const { operation, caller, countedAs } = held;
  // Strangers cannot be told apart, so a key would give one of them another's plan.
  const key = idempotencyKey && caller !== ANONYMOUS ? JSON.stringify([caller, idempotencyKey]) : undefined;
  const fingerprint = createHash('sha256')
    .update(JSON.stringify([operation.name, request.identity ?? request.input]))
    .digest('base64url');
  const earlier = key && (await planForKey(database, key, fingerprint));
  if (earlier) return earlier;
  for (const { name } of partsOf(operation))
    rejectIfLockedOut(database.guesses.knownLockout([countedAs, name]));

  const decision =
    decisionId === undefined ? undefined : await findOpenDecision(database, decisionId, caller);
  const isolation = isolationFor(policy, held, decision?.isolation);
  const subject = { operation, request, caller, isolation, decision, meter };
  const result = await (decision
    ? predictInDecision(services, held, subject)
    : predict(services, held, subject));

  const id = result.issues.some(({ blocks_execution }) => blocks_execution) ? null : newId('plan');
  const plan = present(services, operation, result, id, database.digest(fingerprint));
  const isStored =
    id !== null &&
    (await database.plans.save(id, { plan, caller, fingerprint }, result.inputs, countedAs, key));
  if (id && !isStored) return (await planForKey(database, key!, fingerprint))!;
  events.emit('plan.previewed', { plan, caller });
  if (plan.approval.required) events.emit('plan.approval_requested', { plan, caller });
  return plan;
}

async function planForKey({ plans }: Database, key: string, fingerprint: string): Promise<Plan | undefined> {
  const stored = await plans.findByKey(key);
  if (!stored || stored.fingerprint === fingerprint) return stored && currentPlan(stored);
  const detail = 'This Idempotency-Key was used for another request.';
  throw refusal('idempotency_key_reused', detail, 'Use a new key for each new request.');
}

/** Any conflict with the decision's earlier reads aborts it. */
async function predictInDecision(
  services: Services,
  held: HeldRequest,
  subject: PreviewSubject,
): Promise<PreviewResult> {
  const [decision, { isolation }] = [subject.decision!, subject];
  const conflicts = isAtLeast(isolation, 'snapshot')
    ? await changedSources(services, held, decision.sources)
    : agedInputs(decision, isolation);
  if (conflicts.length > 0) throw await abortDecision(services, decision, conflicts);
  try {
    return await predict(services, held, subject);
  } catch (error) {
    throw error instanceof PlanError && error.code === 'plan_stale'
      ? await abortDecision(services, decision, error.problem.conflicts!)
      : error;
  }
}

function asBusy(error: unknown): never {
  const detail = 'The database interrupted the preview. Nothing was written.';
  throw isTransient(error) || isTimeout(error)
    ? refusal('busy', detail, 'Preview again in a moment.')
    : error;
}
