import type { ExecutionContext } from '@nestjs/common';
import { GuardsConsumer } from '@nestjs/core/guards/guards-consumer.js';
import { patch } from '../../adapters/patch.js';

type RouteHandler = (...args: unknown[]) => unknown;
type TryActivate = (
  this: GuardsConsumer,
  guards: unknown,
  args: readonly object[],
  ...rest: unknown[]
) => Promise<boolean>;

/** Where Express and Fastify keep the function that Nest registered for a request's route. */
interface RoutedRequest {
  readonly route?: Readonly<{ stack: readonly Readonly<{ handle: RouteHandler }>[] }>;
  readonly routeOptions?: Readonly<{ handler: RouteHandler }>;
}

const PASSED_GUARDS = Symbol.for('nestjs-plannable.passed-guards');

/** Runs a request's interceptors, pipes, handler and exception filters again, but not its middleware and guards. */
export async function redispatch(context: ExecutionContext): Promise<void> {
  patch<TryActivate>(GuardsConsumer.prototype, 'tryActivate', function (tryActivate, guards, args, ...rest) {
    const hasPassed = Object.hasOwn(Object(args[0]) as object, PASSED_GUARDS);
    return hasPassed ? Promise.resolve(true) : tryActivate.call(this, guards, args, ...rest);
  });
  const request = context.getArgByIndex<RoutedRequest>(0);
  Object.defineProperty(request, PASSED_GUARDS, { value: true });
  const handler = request.routeOptions?.handler ?? request.route!.stack.at(-1)!.handle;
  await handler(...context.getArgs());
}
