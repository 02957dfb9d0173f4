import type { CanActivate, ExecutionContext } from '@nestjs/common';
import type { Services } from '../lifecycle/services.js';
import type { ReplayOptions } from './replay.js';
import type { PlanRoutes } from './routes.js';

/** All that the HTTP endpoints need from a started app. */
export interface Gateway extends ReplayOptions {
  readonly services: Services;
  readonly routes: PlanRoutes;
  /** The guards of the plan endpoints, as instances for this request. */
  readonly guardsFor: (context: ExecutionContext) => Promise<CanActivate[]>;
}

export interface GatewayHolder {
  /** Undefined until the app has started. */
  readonly gateway: Gateway | undefined;
}

export const GATEWAY_HOLDER = Symbol.for('nestjs-plannable.gateway');
