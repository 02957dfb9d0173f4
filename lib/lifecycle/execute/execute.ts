import { InlineCallLedger } from '../../outbox/inline-call-ledger.js';
import { Blocker } from '../../plan/issue.js';
import type { Json } from '../../plan/json.js';
import type { Execution } from '../../plan/plan.js';
import { busy, PlanError, refusal } from '../../plan/problem.js';
import { AlreadyDecided, isTimeout, isTransient, type StoredPlan } from '../../postgres/index.js';
import { traced } from '../../scope/tracing.js';
import { executionFor } from '../anonymous.js';
import { findOpenDecision } from '../decisions/decisions.js';
import type { HeldRequest, Operation } from '../operation.js';
import type { Services } from '../services.js';
import { findPlan, planNotFound } from '../stored-plans/status.js';
import { afterCommit } from './after-commit.js';
import { divergence, withDifferenceRepair } from './as-planned.js';
import { AttemptLog } from './attempt-log.js';
import { attempt, type ReadyPlan } from './attempt.js';
import { ATTEMPTS, earlierOutcome, handleFailure } from './outcome.js';

/** Takes the stored request through the app's guards again, with the executing caller's credentials. */
export type HoldRequest = (operation: string, input: Json) => Promise<HeldRequest>;

/** Does the plan once. Every repeat, and every loser of a race, gets the outcome of the execute that committed. */
export function execute(
  services: Services,
  id: string,
  caller: string,
  hold: HoldRequest,
): Promise<Execution> {
  return traced('execute', {}, (span) =>
    services.inFlight
      .track(async () => {
        for (;;) {
          const stored = await findPlan(services.database, id, caller);
          span.setAttributes({ 'plannable.operation': stored.plan.operation, 'plannable.plan_id': id });
          const [outcome, another] = [earlierOutcome(stored), services.executing.get(id)];
          if (outcome) return outcome;
          if (!another) return executeAlone(services, stored, hold);
          await another.catch(rethrowIfShared);
        }
      })
      .catch(asBusy),
  );
}

/** Other executes of the plan on this instance wait for this one, and hold no connection and none of its rows. */
function executeAlone(services: Services, stored: StoredPlan, hold: HoldRequest): Promise<Execution> {
  const execution = loadReady(services, stored)
    .then((ready) => attemptUntilDecided(services, ready, hold))
    .finally(() => services.executing.delete(stored.id));
  services.executing.set(stored.id, execution);
  return execution;
}

/** A try that ran out of time or room would end the same for those who waited. A guard's refusal need not. */
function rethrowIfShared(error: unknown): void {
  if (error instanceof PlanError && error.code === 'busy') throw error;
}

async function attemptUntilDecided(
  services: Services,
  ready: ReadyPlan,
  hold: HoldRequest,
): Promise<Execution> {
  const { id, caller, plan } = ready.stored;
  // A request that can be reset passes its middleware and guards once, however many tries its transaction takes.
  let holding: Promise<HeldRequest> | undefined;
  let held: HeldRequest | undefined;
  try {
    for (let tries = 0; tries < ATTEMPTS; tries++) {
      const log = new AttemptLog(tries > 0);
      try {
        held = await log.check('guards', () => (holding ??= hold(plan.operation, ready.inputs.input)));
        if (held.caller !== caller || held.operation.name !== plan.operation) throw planNotFound();
        held.reset();
        const committed = await services.capacity
          .admit((meter) => attempt(services, ready, held!, log, meter))
          .catch(withDifferenceRepair(held))
          .catch(asDivergence(held.operation));
        await committed.scope.commit();
        const reply = await held.close({ sendAnswer: true });
        held = undefined;
        return executionFor(caller, plan, await afterCommit(services, ready, committed, reply));
      } catch (error) {
        if (!(error instanceof AlreadyDecided)) {
          await services.database.outcomes.noteAttempt(id, log.failed(error));
          await handleFailure(services, ready, error, tries);
        }
      }
      const outcome = earlierOutcome(await findPlan(services.database, id, caller));
      if (held?.runsOnce) {
        await held.close();
        holding = held = undefined;
      }
      if (!outcome) continue;
      if (outcome.execution_id !== ready.inDoubt?.executed.execution.execution_id) {
        await ready.inDoubt?.scope.discard();
        return outcome;
      }
      // The commit was this request's own, so the result is its to give, even where a repeat would not get it.
      await ready.inDoubt.scope.commit();
      return { ...outcome, result: ready.inDoubt.executed.execution.result };
    }
    throw busy('The database was too contended to commit.');
  } finally {
    await ready.inDoubt?.scope.discard({ inDoubt: true });
    await held?.close();
    await ready.ledger.close();
  }
}

async function loadReady({ database, outboxWorker }: Services, stored: StoredPlan): Promise<ReadyPlan> {
  const inputs = await database.plans.inputs(stored.id, { withPages: false });
  if (!inputs) throw planNotFound();
  if (inputs.decisionId) await findOpenDecision(database, inputs.decisionId, stored.caller);
  return { stored, inputs, ledger: new InlineCallLedger(database, outboxWorker, stored.id, inputs.capture) };
}

function asDivergence(operation: Operation): (error: unknown) => never {
  return (error) => {
    throw error instanceof Blocker ? divergence(operation, error) : error;
  };
}

function asBusy(error: unknown): never {
  if (!isTransient(error) && !isTimeout(error)) throw error;
  const repair = 'Execute the same plan again. It is never done twice.';
  throw refusal('busy', 'The database did not answer, so the outcome is unknown.', repair);
}
