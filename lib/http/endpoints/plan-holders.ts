import { SetMetadata } from '@nestjs/common';
import { ANONYMOUS } from '../../lifecycle/anonymous.js';
import { findPlan } from '../../lifecycle/stored-plans/status.js';
import { PlanError, refusal } from '../../plan/problem.js';
import type { Database } from '../../postgres/index.js';
import { logger } from '../../scope/logger.js';
import type { PlatformRequest } from '../platform.js';

const OPEN_TO_HOLDERS = 'nestjs-plannable:open-to-holders';

/** Marks an endpoint that anyone may use on a public route's plan, by its id alone. */
export const OpenToHolders: MethodDecorator = SetMetadata(OPEN_TO_HOLDERS, true);

export function isOpenToHolders(handler: object): boolean {
  return Reflect.hasMetadata(OPEN_TO_HOLDERS, handler);
}

/** The requests that met no guard: each names a public route's plan, or one that could not be looked up. */
const unguarded = new WeakMap<PlatformRequest, 'holder' | 'undecided'>();

/**
 * Whether a request is let past the guards, because its plan is a public route's. Any other id meets them, whether
 * or not there is such a plan, so that a stranger cannot tell.
 */
export async function admitHolder(database: Database, request: PlatformRequest): Promise<boolean> {
  try {
    await findPlan(database, String(request.params?.planId), ANONYMOUS);
    unguarded.set(request, 'holder');
  } catch (error) {
    if (error instanceof PlanError) return false;
    logger.error(`A plan could not be looked up: ${String(error)}`);
    // A guard's 401 would tell a holder to give up, so the endpoint is left to answer `busy`.
    unguarded.set(request, 'undecided');
  }
  return true;
}

export function isHolder(request: PlatformRequest): boolean {
  if (unguarded.get(request) !== 'undecided') return unguarded.has(request);
  throw refusal('busy', 'The database did not answer.', 'Send the same request again in a moment.');
}
