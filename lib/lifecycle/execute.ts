import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { Logger } from '@nestjs/common';
import { traced } from '../capture/tracing.js';
import type { Json } from '../plan/json.js';
import type { Execution } from '../plan/plan.js';
import { PlanError, refusal } from '../plan/problem.js';
import { isTransient, sqlState } from '../postgres/errors.js';
import { AlreadyDecided } from '../store/outcomes.js';
import type { Script, StoredPlan } from '../store/plans.js';
import { Attempt, type Committed } from './attempt.js';
import { abortDecision, findOpenDecision, START_ANEW } from './decisions.js';
import { CallLedger } from './inline.js';
import type { Admission } from './operation.js';
import type { Services } from './services.js';
import { findPlan, isExpired, planExpired, planNotFound } from './status.js';
import { busy } from './verdict.js';

const ATTEMPTS = 15;
const logger = new Logger('Plannable');

/** Takes the stored request through the app's guards again, with the executing caller's credentials. */
export type Admit = (operation: string, input: Json) => Promise<Admission>;

/** Does the plan once. Every repeat, and every loser of a race, gets the outcome of the one that counted. */
export function execute(services: Services, id: string, caller: string, admit: Admit): Promise<Execution> {
  return traced('execute', {}, (span) =>
    services.traffic
      .admit(async () => {
        const stored = await findPlan(services, id, caller);
        span.setAttributes({ 'plannable.operation': stored.plan.operation, 'plannable.plan_id': id });
        return earlierOutcome(stored) ?? executeReady(services, stored, admit);
      })
      .catch((error: unknown) => {
        if (!isTransient(error)) throw error;
        throw refusal(
          'busy',
          'The database could not be reached, so the outcome is unknown.',
          'Execute the same plan again. It is never done twice.',
        );
      }),
  );
}

function earlierOutcome({ outcome, plan, approval }: StoredPlan): Execution | undefined {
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

async function executeReady(services: Services, stored: StoredPlan, admit: Admit): Promise<Execution> {
  const { id, caller } = stored;
  const script = await services.plans.script(id, { withPages: true });
  if (!script) throw planNotFound();
  if (script.decisionId) await findOpenDecision(services, script.decisionId, caller);

  const ledger = new CallLedger(services, id, script.capture);
  // The request passes its middleware and guards once, however many tries its transaction takes.
  let admission: Admission | undefined;
  let admitting: Promise<Admission> | undefined;
  try {
    for (let tries = 0; tries < ATTEMPTS; tries++) {
      const attempt = new Attempt(services, stored, script, ledger, tries > 0);
      try {
        admission = await attempt.checks.run(
          'guards',
          () => (admitting ??= admit(stored.plan.operation, script.input)),
        );
        if (admission.caller !== caller || admission.operation.name !== stored.plan.operation)
          throw planNotFound();
        admission.reset();
        const committed = await attempt.run(admission);
        const reply = await admission.close({ counts: true });
        admission = undefined;
        return await followUp(services, stored, script, committed, reply);
      } catch (error) {
        if (!(error instanceof AlreadyDecided))
          await services.outcomes.noteAttempt(id, attempt.checks.failed(error));
        await settle(services, stored, script, error, tries);
      }
      const outcome = earlierOutcome(await findPlan(services, id, caller));
      if (outcome) return outcome;
    }
    throw busy('The database was too contended to commit.');
  } finally {
    await admission?.close();
    await ledger.close();
  }
}

/** Returns if the plan should be looked at again, and throws if this error is the answer. */
async function settle(
  services: Services,
  { id, plan, caller }: StoredPlan,
  { decisionId }: Script,
  error: unknown,
  tries: number,
): Promise<void> {
  if (error instanceof AlreadyDecided) return;
  // This includes a COMMIT whose answer was lost: the next claim waits for it, and so finds out.
  if (isTransient(error)) return sleep(Math.random() * Math.min(10 * 2 ** tries, 500));
  if (sqlState(error) === '57014') throw busy('The execution ran out of time.');
  if (error instanceof PlanError && (error.code === 'plan_stale' || error.code === 'plan_diverged')) {
    const problem =
      decisionId && error.code === 'plan_stale' ? { ...error.problem, repair: START_ANEW } : error.problem;
    const status = error.code === 'plan_stale' ? 'stale' : 'failed';
    if ((await services.outcomes.refuse(id, { status, problem })) !== status) return;
    services.events.emit('plan.refused', { planId: id, operation: plan.operation, caller, problem });
    if (decisionId) await abortDecision(services, { id: decisionId, caller }, problem.conflicts!);
    return;
  }
  // A guard may have refused only because a twin of this request has just done the plan.
  if (!(await services.plans.find(id))?.outcome) throw error;
}

/** The plan is committed, so nothing here may fail the request. */
async function followUp(
  services: Services,
  { plan, caller }: StoredPlan,
  { decisionId }: Script,
  { executed, scope }: Committed,
  reply = executed.execution.result,
): Promise<Execution> {
  // Middleware gets the answer only after the commit, and may add to it.
  const execution = { ...executed.execution, result: reply };
  const amend = isDeepStrictEqual(reply, executed.execution.result)
    ? []
    : [() => services.outcomes.amend({ ...executed, execution })];
  const release = decisionId ? [() => services.decisions.release(decisionId)] : [];
  for (const step of [...amend, ...release, ...scope.afterCommit]) {
    await step().catch((error: unknown) =>
      logger.error(`A step after the commit of ${execution.plan_id} failed: ${String(error)}`),
    );
  }
  const { result: _result, ...redacted } = execution;
  services.events.emit('plan.executed', { operation: plan.operation, caller, execution: redacted });
  if (scope.effects.calls.length > 0) await services.courier.dispatch(execution.plan_id, scope.effects.calls);
  return execution;
}
