import { callerUnknown, isCallerId, type CallerId } from '../lifecycle/caller.js';
import type { Operation } from '../lifecycle/operation.js';
import { isRecord } from '../plan/json.js';
import { isTimeout, isTransient } from '../postgres/index.js';
import { logger } from '../scope/logger.js';
import type { PlatformRequest } from './platform.js';

export interface CallerOption {
  /** The module's `caller`. */
  readonly callerOf: (request: unknown) => unknown;
}

/** What V8 says of `request.user.id` when there is no user. Any other message might quote a credential. */
const MISSING_OBJECT = /^Cannot (read|destructure) propert/;

/** Who sent a request for a plan of `operation`, or else to one of the library's endpoints. Throws `caller_unknown`. */
export async function requireCaller(
  { callerOf }: CallerOption,
  request: PlatformRequest,
  operation?: Operation,
): Promise<CallerId> {
  let cause: string;
  try {
    const id = await callerOf(request);
    if (isCallerId(id)) return id;
    cause = id ? 'gave neither a string nor a number' : 'gave no id';
  } catch (error) {
    if (isOutage(error)) throw error;
    cause = `threw ${describe(error)}`;
  }
  const user = request.user ? '' : ', and no guard has set request.user';
  throw callerUnknown(`PlannableModule's caller option ${cause}${user}.`, repairFor(request, operation));
}

/** A public route has no user, and a `caller` option that expects one may throw there. */
export async function knownCaller(
  { callerOf }: CallerOption,
  request: unknown,
): Promise<CallerId | undefined> {
  try {
    return ((await callerOf(request)) ?? undefined) as CallerId | undefined;
  } catch {
    return undefined;
  }
}

function repairFor({ user }: PlatformRequest, operation: Operation | undefined): string {
  const guard = operation
    ? 'put the guard that checks them on the route'
    : "add the guard that checks them to PlannableModule's options, as in guards: [AuthGuard]";
  const repair = user
    ? "Let the caller option return the user's id. For a JWT's payload, that is caller: (request) => request.user?.sub."
    : `Send credentials. If you did, ${guard}.`;
  return operation
    ? `${repair} If ${operation.handler} is public, add anonymous: true to its @Plannable.`
    : repair;
}

function describe(error: unknown): string {
  const { name = 'an error', message = '' } = (isRecord(error) ? error : {}) as Partial<Error>;
  if (MISSING_OBJECT.test(message)) return `"${message}"`;
  logger.debug(`PlannableModule's caller option threw ${name}: ${message}`);
  return name;
}

/** A `caller` that could not reach its database or service has learnt nothing about the credentials. */
function isOutage(error: unknown): boolean {
  if (!isRecord(error)) return false;
  const isUnreachable = isTransient(error) || isTimeout(error) || 'syscall' in error;
  return isUnreachable || Number(error.status) >= 500 || isOutage(error.cause);
}
