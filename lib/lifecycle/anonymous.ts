import type { Execution, Plan, Reply } from '../plan/plan.js';
import { HIDDEN } from '../plan/redact/credentials.js';
import type { StoredPlan } from '../postgres/index.js';

/**
 * The caller of a public route's plans, which belong to whoever holds the id. No real caller can be mistaken for it,
 * since `isCallerId` refuses an empty id.
 */
export const ANONYMOUS = '';

/**
 * An execution as its caller may see it. A stranger gets the plan's own changes and effects, which are the same but
 * for their unknowns: a real one may be a reset token that only the account's owner is to be sent.
 */
export function executionFor(caller: string, { changes, effects }: Plan, execution: Execution): Execution {
  return caller === ANONYMOUS ? { ...execution, changes, effects } : execution;
}

/** A public route's result may sign someone in. So only the execute that committed gets it, and a repeat gets this. */
export function withheld({ status }: Reply): Reply {
  return { status, headers: {}, body: HIDDEN };
}

/** A stored plan with only as much of its execution as may be shown again. */
export function withoutSecrets(stored: StoredPlan): StoredPlan {
  const { caller, plan, outcome } = stored;
  if (caller !== ANONYMOUS || outcome?.status !== 'executed') return stored;
  const execution = {
    ...executionFor(caller, plan, outcome.execution),
    result: withheld(outcome.execution.result),
  };
  return { ...stored, outcome: { ...outcome, execution } };
}
