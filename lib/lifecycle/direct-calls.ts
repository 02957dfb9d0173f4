import type { OperationInput } from '../plan/isolation.js';
import { refusal, type PlanError } from '../plan/problem.js';
import { notAuthorized } from './authorize.js';
import type { CallerId } from './caller.js';
import type { Operation } from './operation.js';
import { isCoordinated, type Policy } from './policy.js';

// Every rule for a call without a plan is in this file. Such a call must not get round an operation's options.

/** A call of a route without `/plan`. */
export interface DirectRequest {
  readonly request: unknown;
  readonly caller: CallerId | undefined;
  readonly input: OperationInput;
}

/** Whether any direct call of an operation can be refused. For the others nothing needs checking. */
export function restrictsDirectCalls(policy: Policy, operation: Operation): boolean {
  const { direct, authorize, approval } = operation.options;
  if (authorize || approval) return true;
  return direct === undefined
    ? policy.isolation !== undefined || isCoordinated(policy, operation, undefined)
    : direct !== true;
}

/** Throws the refusal, unless this request may reach its route's handler without a plan. */
export async function checkDirectRequest(
  policy: Policy,
  operation: Operation,
  { request, caller, input }: DirectRequest,
): Promise<void> {
  const { authorize, direct = isDirectByDefault(policy, operation, caller) } = operation.options;
  if (authorize && (caller === undefined || (await authorize(caller, input)) !== true))
    throw notAuthorized(operation);
  if ((typeof direct === 'function' ? direct(request as never) : direct) !== true)
    throw planRequired(operation);
}

/**
 * Whether other code may call a provider's method. Such a call has no caller and no request, so a method whose
 * rules need either takes a plan. Throws if the options promise both.
 */
export function allowsDirectMethodCall(policy: Policy, operation: Operation): boolean {
  const { authorize, direct = !authorize && isDirectByDefault(policy, operation, undefined) } =
    operation.options;
  if (authorize && direct === true) {
    throw new Error(
      `@Plannable on ${operation.handler} has authorize and direct: true, and a direct call of a provider's method has no caller to authorize. ` +
        'Remove direct: true, or move the check into the method.',
    );
  }
  return direct === true;
}

export function planRequired({ name }: Operation): PlanError {
  return refusal(
    'plan_required',
    `${name} cannot be called without a plan.`,
    'Preview the same request by adding /plan to its path, or with Planner, and execute that plan.',
  );
}

function isDirectByDefault(policy: Policy, operation: Operation, caller: CallerId | undefined): boolean {
  return !operation.options.approval && !isCoordinated(policy, operation, caller);
}
