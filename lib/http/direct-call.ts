import { notAuthorized } from '../lifecycle/authorize.js';
import { allowsDirectCall, planRequired } from '../lifecycle/direct-calls.js';
import type { Operation } from '../lifecycle/operation.js';
import { knownCaller, type Gateway } from './gateway.js';
import { inputOf, type PlatformRequest } from './platform.js';

/** Leaving out `/plan` must be no way round an operation's rules. */
export async function admitDirectCall(
  gateway: Gateway,
  operation: Operation,
  request: PlatformRequest,
): Promise<void> {
  const caller = await knownCaller(gateway, request);
  const { authorize } = operation.options;
  if (authorize && (caller === undefined || (await authorize(caller, inputOf(request))) !== true))
    throw notAuthorized(operation);
  if (!allowsDirectCall(gateway.services.policy, operation, request, caller)) throw planRequired(operation);
}
