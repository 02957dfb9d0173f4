import type { Type } from '@nestjs/common';
import { GUARDS_METADATA } from '@nestjs/common/constants.js';
import { classOf } from '../../plan/isolation.js';
import { plannableMethods } from '../decorators/plannable.js';
import { isRoute } from './route-table.js';

/** The metadata that Nest's other transports put on their handlers. */
const TRANSPORTS = {
  'graphql:resolver_type': 'a GraphQL resolver',
  'microservices:pattern': 'a message handler',
  'websockets:message_mapping': "a gateway's handler",
};

const REPAIR = "Move the work into a provider's method, put @Plannable on that, and call Planner from here.";

/** Refuses a method that has a way in on which either its guards or its rules for direct calls would be skipped. */
export function assertSupportedHandler(type: Type, method: string): void {
  const handler = (type.prototype as Record<string, object>)[method]!;
  const [, kind] = Object.entries(TRANSPORTS).find(([key]) => Reflect.hasMetadata(key, handler)) ?? [];
  if (isRoute(type, method)) {
    const {
      authorize,
      approval,
      direct = true,
      isolation,
    } = plannableMethods.of(type.prototype as object).get(method)!;
    if (kind && (authorize || approval || direct !== true || classOf(isolation) === 'coordinated'))
      throw new Error(`It is also ${kind}, whose calls would skip its rules. Give each a method of its own.`);
  } else if (kind) {
    throw new Error(`It is ${kind}, and Planner would skip its guards and pipes. ${REPAIR}`);
  } else if ([type, handler].some((target) => Reflect.hasMetadata(GUARDS_METADATA, target))) {
    throw new Error(`It has guards and is not an HTTP route, so Planner would skip them. ${REPAIR}`);
  }
}
