import { refusal, type PlanError } from '../plan/problem.js';
import type { CallerId } from './caller.js';
import type { Operation } from './operation.js';
import { isCoordinated, type Policy } from './terms.js';

/** Whether any direct call of an operation can be refused. For the others nothing needs checking. */
export function restrictsDirectCalls(policy: Policy, operation: Operation): boolean {
  const { direct, authorize, approval } = operation.options;
  if (authorize || approval) return true;
  return direct === undefined
    ? policy.isolation !== undefined || isCoordinated(policy, operation, undefined)
    : direct !== true;
}

/** `request` is undefined for a provider's method. */
export function allowsDirectCall(
  policy: Policy,
  operation: Operation,
  request: unknown,
  caller: CallerId | undefined,
): boolean {
  const { approval, direct = !approval && !isCoordinated(policy, operation, caller) } = operation.options;
  return typeof direct === 'function' ? request !== undefined && direct(request as never) === true : direct;
}

export function planRequired({ name }: Operation): PlanError {
  return refusal(
    'plan_required',
    `${name} cannot be called without a plan.`,
    'Preview the same request by adding /plan to its path, or with Planner, and execute that plan.',
  );
}
