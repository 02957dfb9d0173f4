import type { CallHandler, ExecutionContext } from '@nestjs/common';
import type { GraphQLResolveInfo } from 'graphql';
import { from, mergeMap, of, type Observable } from 'rxjs';
import { ANONYMOUS } from '../../lifecycle/anonymous.js';
import { checkDirectRequest, restrictsDirectCalls } from '../../lifecycle/direct-calls.js';
import type { Operation } from '../../lifecycle/operation.js';
import { PlanError } from '../../plan/problem.js';
import type { HttpRuntime } from '../http-runtime.js';
import { inputOf, type PlatformRequest } from '../platform.js';
import { knownCaller } from '../request-caller.js';
import { adoptUser } from './context.js';
import { argumentsOf } from './document.js';
import { asFieldError } from './errors.js';
import { ReplayedDocument } from './replayed-document.js';

type ResolverArguments = [parent: unknown, args: unknown, context?: object, info?: GraphQLResolveInfo];

/** What the outermost interceptor does for a resolver, whether the call came over HTTP, a WebSocket or in process. */
export function serveField(
  http: HttpRuntime | undefined,
  call: ExecutionContext,
  next: CallHandler,
): Observable<unknown> {
  const [, , context = {}, info] = call.getArgs<ResolverArguments>();
  if (!http || !info || info.parentType !== info.schema.getMutationType()) return next.handle();
  // A field that returns the Mutation type leads to mutations that are no steps of the plan, and count as direct calls.
  const document = info.path.prev ? undefined : ReplayedDocument.of(context);
  if (document) return from(document.resolve(http.operationAt(call), context, info, next));

  const operation = http.restrictsDirectCalls ? http.operationAt(call) : undefined;
  if (!operation || !restrictsDirectCalls(http.services.policy, operation)) return next.handle();
  return from(directRefusal(http, operation, context, info)).pipe(
    mergeMap((refused) => (refused ? of(refused) : next.handle())),
  );
}

async function directRefusal(
  http: HttpRuntime,
  operation: Operation,
  context: Readonly<{ req?: object }>,
  info: GraphQLResolveInfo,
): Promise<Error | undefined> {
  // The app's request is left as it is. Over a WebSocket it serves many operations.
  const request = adoptUser(Object.create(context.req ?? {}) as PlatformRequest, context);
  const input = { ...inputOf(request), body: argumentsOf(info) };
  try {
    const caller = operation.options.anonymous ? ANONYMOUS : await knownCaller(http, request);
    await checkDirectRequest(http.services.policy, operation, { request, caller, input });
    return undefined;
  } catch (error) {
    if (error instanceof PlanError) return asFieldError(error);
    throw error;
  }
}
