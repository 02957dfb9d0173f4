import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import { inContext } from '../capture/context.js';
import type { Scope } from '../capture/scope.js';
import { identifyCaller, type CallerId } from '../lifecycle/caller.js';
import type { Admission, Answer, Operation } from '../lifecycle/operation.js';
import { requestIssues, thrownBody } from '../lifecycle/request-issues.js';
import { fieldErrorsOf } from './field-errors.js';
import type { Loopback } from './loopback.js';
import { inputOf, type PlatformRequest, type PlatformResponse } from './platform.js';
import { PassedThrough, toReply, type RawResponse } from './responses.js';
import { notPlannable } from './routes.js';
import { replayHeaders, type StoredRequest } from './stored-request.js';
import { Ticket } from './ticket.js';

export interface HttpAdmission extends Admission {
  readonly request: PlatformRequest;
  readonly response: Promise<RawResponse>;
  /** What middleware and guards have set, such as CORS and rate-limit headers. None of it is the handler's. */
  readonly headers: OutgoingHttpHeaders;
}

export interface ReplayOptions {
  readonly loopback: Loopback;
  /** The headers that are stored with a plan. */
  readonly storedHeaders: readonly string[];
  readonly callerOf: (request: unknown) => unknown;
  readonly operationAt: (context: ExecutionContext) => Operation | undefined;
}

/** Sends a request through the app's own middleware and guards, and holds it just short of its handler. */
export async function replay(
  options: ReplayOptions,
  stored: StoredRequest,
  live: IncomingMessage,
): Promise<HttpAdmission> {
  const ticket = new Ticket();
  const body = Buffer.from(stored.body, 'base64');
  const headers = replayHeaders(stored, live, options.storedHeaders, body.length);
  const exchange = inContext(ticket.context, () =>
    options.loopback.send({ method: stored.method, path: stored.url, headers }, body, live),
  );
  ticket.attach(exchange.socket);

  try {
    const context = await Promise.race([ticket.arrival, exchange.response.then(turnedAway)]);
    const operation = options.operationAt(context);
    if (!operation) throw notPlannable();
    const request = context.getArgByIndex<PlatformRequest>(0);
    const callerId = (await options.callerOf(request)) as CallerId;
    return {
      operation,
      callerId,
      caller: identifyCaller(callerId),
      request,
      input: inputOf(request),
      response: exchange.response,
      headers: context.getArgByIndex<PlatformResponse>(1).getHeaders(),
      run: async (scope) => {
        ticket.clear(scope);
        return answerOf(await exchange.response, ticket, scope);
      },
      close: () => exchange.close(),
    };
  } catch (error) {
    exchange.close();
    throw error;
  }
}

function turnedAway(response: RawResponse): never {
  throw response.status >= 300 ? new PassedThrough(response) : notPlannable();
}

function answerOf(response: RawResponse, { exception }: Ticket, scope: Scope): Answer {
  const reply = toReply(response);
  const issues = requestIssues(reply.status, thrownBody(exception), reply.body, fieldErrorsOf(scope));
  return { reply, issues, failure: reply.status >= 400 ? new PassedThrough(response) : undefined };
}
