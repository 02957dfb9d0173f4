import type { Type } from '@nestjs/common';
import { GUARDS_METADATA } from '@nestjs/common/constants.js';
import type { PlannableOptions } from '../../lifecycle/operation.js';
import { isolationClassOf } from '../../plan/isolation.js';
import { handlerOf, isRoute } from './route-table.js';

/** The metadata that Nest's other transports put on their handlers. */
const TRANSPORTS = {
  'graphql:resolver_type': 'a GraphQL resolver that is no mutation',
  'microservices:pattern': 'a message handler',
  'websockets:message_mapping': "a gateway's handler",
};

const REPAIR = "Move the work into a provider's method, put @Plannable on that, and call Planner from here.";

/** The name of the field that a method resolves, if it is a GraphQL mutation. */
export function mutationOf(type: Type, method: string): string | undefined {
  const handler = handlerOf(type, method);
  if (Reflect.getMetadata('graphql:resolver_type', handler) !== 'Mutation') return undefined;
  return (Reflect.getMetadata('graphql:resolver_name', handler) as string | undefined) ?? method;
}

/** Refuses a `@Plannable` method whose guards `Planner` would skip, or whose rules another transport would. */
export function assertSupportedHandler(type: Type, method: string, options: PlannableOptions): void {
  const handler = handlerOf(type, method);
  const isMutation = mutationOf(type, method) !== undefined;
  const others = Object.entries(TRANSPORTS).filter(([key]) => !(isMutation && key.startsWith('graphql:')));
  const [, kind] = others.find(([key]) => Reflect.hasMetadata(key, handler)) ?? [];
  if (isMutation || isRoute(type, method)) {
    const { authorize, approval, direct = true, isolation } = options;
    if (kind && (authorize || approval || direct !== true || isolationClassOf(isolation) === 'coordinated'))
      throw new Error(`It is also ${kind}, whose calls would skip its rules. Give each a method of its own.`);
  } else if (kind) {
    throw new Error(`It is ${kind}, and Planner would skip its guards and pipes. ${REPAIR}`);
  } else if ([type, handler].some((target) => Reflect.hasMetadata(GUARDS_METADATA, target))) {
    throw new Error(`It has guards and is not an HTTP route, so Planner would skip them. ${REPAIR}`);
  } else if (options.anonymous) {
    throw new Error("anonymous is for a public route. Remove it: Planner is told a method's caller.");
  }
}
