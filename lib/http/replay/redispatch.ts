import type { ExecutionContext } from '@nestjs/common';
import { hookGuards } from '../guard-hooks.js';

type RouteHandler = (...args: unknown[]) => unknown;

/** Where Express and Fastify keep the function that Nest registered for a request's route. */
interface RoutedRequest {
  readonly route?: Readonly<{ stack: readonly Readonly<{ handle: RouteHandler }>[] }>;
  readonly routeOptions?: Readonly<{ handler: RouteHandler }>;
}

/** Runs a request's interceptors, pipes, handler and exception filters again, but not its middleware and guards. */
export async function redispatch(context: ExecutionContext): Promise<void> {
  const request = context.getArgByIndex<RoutedRequest>(0);
  hookGuards(request, () => Promise.resolve(true));
  const handler = request.routeOptions?.handler ?? request.route!.stack.at(-1)!.handle;
  await handler(...context.getArgs());
}
