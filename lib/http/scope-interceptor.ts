import type { ServerResponse } from 'node:http';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import { catchError, from, mergeMap, Observable } from 'rxjs';
import type { Scope } from '../capture/scope.js';
import { checkDirectRequest } from '../lifecycle/direct-calls.js';
import { shieldSession } from './cookie-session.js';
import { serveDecisionRead } from './decision-reads.js';
import { Endpoint } from './endpoint.js';
import {
  headerOf,
  inputOf,
  rawRequest,
  rawResponse,
  type PlatformRequest,
  type PlatformResponse,
} from './platform.js';
import { asHttpException } from './escaped-refusals.js';
import { knownCaller, type Gateway, type GatewayHolder } from './gateway.js';
import { Ticket } from './ticket.js';

/** Stands outside all other interceptors. It holds a replayed request until there is a scope, and runs the rest in it. */
export class ScopeInterceptor implements NestInterceptor {
  constructor(
    private readonly holder: GatewayHolder,
    private readonly config: ApplicationConfig,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    return this.#serve(context, next).pipe(
      catchError((error: unknown) => {
        throw asHttpException(error, context, this.config);
      }),
    );
  }

  #serve(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const ticket = Ticket.of(rawRequest(context.getArgByIndex<PlatformRequest>(0)).socket);
    if (!ticket) return serveDirectly(this.holder.gateway, context, next);

    const response = rawResponse(context.getArgByIndex<PlatformResponse>(1));
    return from(ticket.arrive(context)).pipe(
      mergeMap((scope) => {
        shieldSession(
          context.getArgByIndex<PlatformRequest>(0),
          context.getArgByIndex<PlatformResponse>(1),
          scope,
        );
        return inScope(scope, ticket, next, response);
      }),
    );
  }
}

function serveDirectly(
  gateway: Gateway | undefined,
  context: ExecutionContext,
  next: CallHandler,
): Observable<unknown> {
  if (!gateway) return next.handle();
  const request = context.getArgByIndex<PlatformRequest>(0);
  const decisionId =
    rawRequest(request).method === 'GET' ? headerOf(rawRequest(request), 'decision-id') : undefined;
  const serve = (): Observable<unknown> =>
    decisionId && !(context.getClass().prototype instanceof Endpoint)
      ? serveDecisionRead(gateway, decisionId, request, context.getArgByIndex<PlatformResponse>(1), next)
      : next.handle();

  const operation = gateway.restrictsDirectCalls ? gateway.operationAt(context) : undefined;
  if (!operation) return serve();
  return from(knownCaller(gateway, request)).pipe(
    mergeMap((caller) =>
      checkDirectRequest(gateway.services.policy, operation, { request, caller, input: inputOf(request) }),
    ),
    mergeMap(serve),
  );
}

function inScope(
  scope: Scope,
  ticket: Ticket,
  next: CallHandler,
  response: ServerResponse,
): Observable<unknown> {
  return new Observable((subscriber) =>
    scope.enter(() =>
      next.handle().subscribe({
        next: (value: unknown) => subscriber.next(value),
        complete: () => subscriber.complete(),
        error: (exception: unknown) => {
          ticket.exception = exception;
          // Nest would log such an exception with the statement's values in it.
          if (scope.accountsFor(exception)) {
            response.statusCode = 500;
            return void response.end();
          }
          ticket.context.scope = scope;
          subscriber.error(exception);
        },
      }),
    ),
  );
}
