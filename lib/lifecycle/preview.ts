import { createHash } from 'node:crypto';
import { traced } from '../capture/tracing.js';
import { isAtLeast, type Terms } from '../plan/isolation.js';
import type { Plan } from '../plan/plan.js';
import { PlanError, refusal } from '../plan/problem.js';
import { isTransient } from '../postgres/errors.js';
import { lagBehind, walPosition } from '../postgres/replica.js';
import type { StoredDecision } from '../store/decisions.js';
import { abortDecision, findOpenDecision } from './decisions.js';
import { agedInputs, movedSources } from './freshness.js';
import { rejectIfLockedOut } from './guess-limit.js';
import { newId } from './ids.js';
import type { Admission } from './operation.js';
import { predict, type Forecast, type PreviewRequest } from './predict.js';
import { present } from './present.js';
import type { Services } from './services.js';
import { currentPlan } from './status.js';
import { termsFor } from './terms.js';

export interface PreviewOptions {
  readonly decisionId?: string | undefined;
  /** A repeat with the same key gives the same plan. */
  readonly idempotencyKey?: string | undefined;
}

/** Predicts what a request would do, and stores the plan unless it is blocked. */
export function preview(
  services: Services,
  admission: Admission,
  request: PreviewRequest,
  options: PreviewOptions = {},
): Promise<Plan> {
  return traced('preview', { 'plannable.operation': admission.operation.name }, async (span) => {
    const plan = await services.traffic
      .admit(() => makePlan(services, admission, request, options))
      .catch(asBusy)
      .finally(() => admission.close({ counts: true }));
    span.setAttributes({ 'plannable.plan_id': plan.plan_id ?? undefined, 'plannable.status': plan.status });
    return plan;
  });
}

async function makePlan(
  services: Services,
  admission: Admission,
  request: PreviewRequest,
  { decisionId, idempotencyKey }: PreviewOptions,
): Promise<Plan> {
  const { operation, caller } = admission;
  const key = idempotencyKey ? JSON.stringify([caller, idempotencyKey]) : undefined;
  const fingerprint = createHash('sha256')
    .update(JSON.stringify([operation.name, request.identity ?? request.input]))
    .digest('base64url');
  const earlier = key && (await planForKey(services, key, fingerprint));
  if (earlier) return earlier;
  rejectIfLockedOut(services.guesses.knownLockout([caller, operation.name]));

  const decision =
    decisionId === undefined ? undefined : await findOpenDecision(services, decisionId, caller);
  const terms = termsFor(services.policy, admission, decision?.terms);
  const forecast = await (decision
    ? predictInDecision(services, admission, request, terms, decision)
    : predictAnywhere(services, admission, request, terms));

  const id = forecast.issues.some(({ blocks_execution }) => blocks_execution) ? null : newId('plan');
  const plan = present(services, operation, forecast, id, services.keyring.digest(fingerprint));
  const isStored =
    id !== null && (await services.plans.save(id, { plan, caller, fingerprint }, forecast.script, key));
  if (id && !isStored) return (await planForKey(services, key!, fingerprint))!;
  services.events.emit('plan.previewed', { plan, caller });
  if (plan.approval.required) services.events.emit('plan.approval_requested', { plan, caller });
  return plan;
}

async function planForKey({ plans }: Services, key: string, fingerprint: string): Promise<Plan | undefined> {
  const stored = await plans.findByKey(key);
  if (!stored || stored.fingerprint === fingerprint) return stored && currentPlan(stored);
  throw refusal(
    'idempotency_key_reused',
    'This Idempotency-Key was used for another request.',
    'Use a new key for each new request.',
  );
}

/** On a replica, unless that is down or further behind than the plan could bear. */
async function predictAnywhere(
  services: Services,
  admission: Admission,
  request: PreviewRequest,
  terms: Terms,
): Promise<Forecast> {
  const { database, replica } = services;
  let hasRun = false;
  const position = replica && (await walPosition(database));
  const forecast = await replica
    ?.use(async (connection) => {
      const lag = await lagBehind(connection, position!);
      hasRun = lag < (terms.maxAge ?? Infinity);
      return hasRun ? predict(services, connection, admission, request, { terms, lag }) : undefined;
    })
    .catch((error: unknown) => {
      // An admission runs its handler only once.
      if (hasRun || !isTransient(error)) throw error;
      return undefined;
    });
  return (
    forecast ?? database.use((connection) => predict(services, connection, admission, request, { terms }))
  );
}

/** On the primary, where the decision's earlier reads were made. Any conflict with them aborts it. */
async function predictInDecision(
  services: Services,
  admission: Admission,
  request: PreviewRequest,
  terms: Terms,
  decision: StoredDecision,
): Promise<Forecast> {
  const conflicts = isAtLeast(terms, 'snapshot')
    ? await movedSources(services, admission, decision.sources)
    : agedInputs(decision, terms);
  if (conflicts.length > 0) throw await abortDecision(services, decision, conflicts);
  try {
    return await services.database.use((connection) =>
      predict(services, connection, admission, request, { terms, decision }),
    );
  } catch (error) {
    throw error instanceof PlanError && error.code === 'plan_stale'
      ? await abortDecision(services, decision, error.problem.conflicts!)
      : error;
  }
}

function asBusy(error: unknown): never {
  throw isTransient(error)
    ? refusal(
        'busy',
        'The database interrupted the preview. Nothing was written.',
        'Preview again in a moment.',
      )
    : error;
}
