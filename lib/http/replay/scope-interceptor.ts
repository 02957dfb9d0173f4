import type { ServerResponse } from 'node:http';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import { catchError, from, mergeMap, Observable, of } from 'rxjs';
import { ANONYMOUS } from '../../lifecycle/anonymous.js';
import { checkDirectRequest } from '../../lifecycle/direct-calls.js';
import type { Scope } from '../../scope/scope.js';
import { serveDecisionRead } from '../endpoints/decision-reads.js';
import { Endpoint } from '../endpoints/endpoint.js';
import { asHttpException } from '../escaped-refusals.js';
import { serveField } from '../graphql/serve-field.js';
import type { HttpRuntime, HttpRuntimeHolder } from '../http-runtime.js';
import { headerOf, inputOf, rawRequest, rawResponse, requestOf, responseOf } from '../platform.js';
import { knownCaller } from '../request-caller.js';
import { PendingReplay } from './pending-replay.js';
import type { ReplayGate } from './replay-gate.js';
import { isolateSession } from './session.js';

/** The outermost interceptor. It holds a replayed request until there is a scope, and runs the rest in it. */
export class ScopeInterceptor implements NestInterceptor {
  constructor(
    private readonly holder: HttpRuntimeHolder,
    private readonly config: ApplicationConfig,
    private readonly gate: ReplayGate,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType<string>() === 'graphql') return serveField(this.holder.http, context, next);
    if (context.getType() !== 'http') return next.handle();
    return this.#serve(context, next).pipe(
      catchError((error: unknown) => {
        throw asHttpException(error, context, this.config);
      }),
    );
  }

  #serve(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const pending = PendingReplay.of(rawRequest(requestOf(context)).socket);
    if (!pending) return serveDirectly(this.holder.http, context, next);

    const response = responseOf(context);
    return this.gate.hold(pending, context).pipe(
      mergeMap((scope) => {
        isolateSession(requestOf(context), response, scope);
        return inScope(scope, pending, next, rawResponse(response));
      }),
    );
  }
}

function serveDirectly(
  http: HttpRuntime | undefined,
  context: ExecutionContext,
  next: CallHandler,
): Observable<unknown> {
  if (!http) return next.handle();
  const request = requestOf(context);
  const decisionId =
    rawRequest(request).method === 'GET' ? headerOf(rawRequest(request), 'decision-id') : undefined;
  const serve = (): Observable<unknown> =>
    decisionId && !(context.getClass().prototype instanceof Endpoint)
      ? serveDecisionRead(http, decisionId, request, responseOf(context), next)
      : next.handle();

  const operation = http.restrictsDirectCalls ? http.operationAt(context) : undefined;
  if (!operation) return serve();
  const identified = operation.options.anonymous ? of(ANONYMOUS) : from(knownCaller(http, request));
  return identified.pipe(
    mergeMap((caller) =>
      checkDirectRequest(http.services.policy, operation, { request, caller, input: inputOf(request) }),
    ),
    mergeMap(serve),
  );
}

function inScope(
  scope: Scope,
  pending: PendingReplay,
  next: CallHandler,
  response: ServerResponse,
): Observable<unknown> {
  return new Observable((subscriber) =>
    scope.enter(() =>
      next.handle().subscribe({
        next: (value: unknown) => subscriber.next(value),
        complete: () => subscriber.complete(),
        error: (exception: unknown) => {
          pending.exception = exception;
          // Nest would log such an exception with the statement's values in it.
          if (scope.accountsFor(exception)) {
            response.statusCode = 500;
            return void response.end();
          }
          pending.context.scope = scope;
          subscriber.error(exception);
        },
      }),
    ),
  );
}
