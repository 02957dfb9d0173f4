import type { CanActivate, ExecutionContext } from '@nestjs/common';
import type { Services } from '../lifecycle/services.js';
import type { Plan } from '../plan/plan.js';
import type { ConnectionQuota } from '../scope/request-connections.js';
import type { ReplayOptions } from './replay/replay.js';
import type { PlanRoutes } from './routes.js';

/** All that the HTTP endpoints need from a started app. */
export interface HttpRuntime extends ReplayOptions {
  readonly services: Services;
  readonly routes: PlanRoutes;
  readonly connectionQuota: ConnectionQuota;
  readonly canApprove: (request: unknown, plan: Plan, proposer: string) => boolean | Promise<boolean>;
  readonly canReserve: (request: unknown, lock: string) => boolean | Promise<boolean>;
  /** Some route may refuse a call without a plan. */
  readonly restrictsDirectCalls: boolean;
  /** Some operation is `anonymous`. */
  readonly hasPublicRoutes: boolean;
  /** The guards of the plan endpoints, as instances for this request. */
  readonly guardsFor: (context: ExecutionContext) => Promise<CanActivate[]>;
}

export interface HttpRuntimeHolder {
  /** Undefined until the app has started. */
  readonly http: HttpRuntime | undefined;
}

export const HTTP_RUNTIME = Symbol.for('nestjs-plannable.http');
