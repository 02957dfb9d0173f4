import type { CanActivate, ExecutionContext } from '@nestjs/common';
import type { ConnectionQuota } from '../capture/request-connections.js';
import type { CallerId } from '../lifecycle/caller.js';
import type { Services } from '../lifecycle/services.js';
import type { Plan } from '../plan/plan.js';
import type { ReplayOptions } from './replay.js';
import type { PlanRoutes } from './routes.js';

/** All that the HTTP endpoints need from a started app. */
export interface Gateway extends ReplayOptions {
  readonly services: Services;
  readonly routes: PlanRoutes;
  readonly connectionQuota: ConnectionQuota;
  readonly canApprove: (request: unknown, plan: Plan, proposer: string) => boolean | Promise<boolean>;
  readonly canReserve: (request: unknown, lock: string) => boolean | Promise<boolean>;
  /** Some route may refuse a call without a plan. */
  readonly restrictsDirectCalls: boolean;
  /** The guards of the plan endpoints, as instances for this request. */
  readonly guardsFor: (context: ExecutionContext) => Promise<CanActivate[]>;
}

export interface GatewayHolder {
  /** Undefined until the app has started. */
  readonly gateway: Gateway | undefined;
}

export const GATEWAY_HOLDER = Symbol.for('nestjs-plannable.gateway');

/** A public route has no user, and a `caller` option that expects one may throw there. */
export async function knownCaller({ callerOf }: Gateway, request: unknown): Promise<CallerId | undefined> {
  try {
    return ((await callerOf(request)) ?? undefined) as CallerId | undefined;
  } catch {
    return undefined;
  }
}
