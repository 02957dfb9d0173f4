import { isDeepStrictEqual } from 'node:util';
import type { Execution } from '../../plan/plan.js';
import { logger } from '../../scope/logger.js';
import type { Services } from '../services.js';
import type { Committed, ReadyPlan } from './attempt.js';

/** Stores the final reply, emits the event and starts delivery. The plan is committed, so none may fail the request. */
export async function afterCommit(
  services: Services,
  { stored: { plan, caller }, inputs: { decisionId } }: ReadyPlan,
  { executed, scope }: Committed,
  reply = executed.execution.result,
): Promise<Execution> {
  // Middleware gets the answer only after the commit, and may add to it.
  const execution = { ...executed.execution, result: reply };
  const amend = isDeepStrictEqual(reply, executed.execution.result)
    ? []
    : [() => services.database.outcomes.amend({ ...executed, execution })];
  const release = decisionId ? [() => services.database.decisions.release(decisionId)] : [];
  for (const step of [...amend, ...release]) {
    await step().catch((error: unknown) =>
      logger.error(`A step after the commit of ${execution.plan_id} failed: ${String(error)}`),
    );
  }
  const { result: _result, ...redacted } = execution;
  services.events.emit('plan.executed', { operation: plan.operation, caller, execution: redacted });
  if (scope.effects.calls.length > 0)
    await services.outboxWorker.dispatch(execution.plan_id, scope.effects.calls);
  return execution;
}
