import { Blocker } from '../plan/issue.js';
import { refusal, type PlanError } from '../plan/problem.js';
import type { Operation } from './operation.js';
import { dryRun, type HandlerRun } from './run-handler.js';

/**
 * Asks the operation's `authorize`, on the run's own connection and snapshot. Its reads stay out of the
 * manifest, so that a lost permission is never mistaken for a stale plan.
 */
export async function authorize(run: HandlerRun): Promise<void> {
  const { operation, callerId, input } = run.held;
  const { authorize: isAllowed } = operation.options;
  if (!isAllowed) return;
  const { result: verdict, wrote } = await dryRun(run, () => isAllowed(callerId, input));
  const stopped = run.transaction.findings.refusal;
  if (verdict !== true && stopped) {
    const detail = `This caller may not ${operation.name}, perhaps only because authorize was cut short (${stopped.code}): ${stopped.message}`;
    throw refusal('not_authorized', detail, stopped.repair);
  }
  if (wrote) {
    const message = `The authorize option of ${operation.handler} writes.`;
    const repair = 'Let it only read, and make the write in the handler.';
    run.transaction.findings.refuse(new Blocker('unsupported_statement', message, repair));
  }
  if (verdict !== true) throw notAuthorized(operation);
}

export function notAuthorized({ name }: Operation): PlanError {
  const repair = 'Ask for the permission. A plan that is still ready can then be executed.';
  return refusal('not_authorized', `This caller may not ${name}.`, repair);
}
