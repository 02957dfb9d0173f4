import type { ServerResponse } from 'node:http';
import type { CallHandler, ExecutionContext, NestInterceptor } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import { catchError, from, mergeMap, Observable } from 'rxjs';
import { outsideScope } from '../capture/context.js';
import type { Scope } from '../capture/scope.js';
import { checkDirectRequest } from '../lifecycle/direct-calls.js';
import { shieldSession } from './cookie-session.js';
import { inputOf, rawRequest, rawResponse, type PlatformRequest, type PlatformResponse } from './platform.js';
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
    keepListenersOutside(response);
    ticket.arrive(context);
    return from(ticket.clearance).pipe(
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
  const operation = gateway?.restrictsDirectCalls ? gateway.operationAt(context) : undefined;
  if (!gateway || !operation) return next.handle();
  const request = context.getArgByIndex<PlatformRequest>(0);
  return from(knownCaller(gateway, request)).pipe(
    mergeMap((caller) =>
      checkDirectRequest(gateway.services.policy, operation, { request, caller, input: inputOf(request) }),
    ),
    mergeMap(() => next.handle()),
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

/** Middleware runs as for any request, also the part of it that waits for the response to end. */
function keepListenersOutside(response: ServerResponse): void {
  for (const event of ['finish', 'close']) {
    const listeners = response.rawListeners(event);
    response.removeAllListeners(event);
    for (const listener of listeners)
      response.on(event, (...args: unknown[]) => outsideScope((): unknown => listener.apply(response, args)));
  }
}
