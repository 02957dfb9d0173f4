import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { inContext } from '../capture/context.js';
import { RequestConnections } from '../capture/request-connections.js';
import { preview } from '../lifecycle/preview.js';
import type { Gateway, GatewayHolder } from './gateway.js';
import { withLinksFor } from './links.js';
import { announcesBody, headerOf } from './platform.js';
import { replay } from './replay.js';
import { sendFailure, sendJson } from './responses.js';
import { storeRequest, toPreviewRequest } from './stored-request.js';
import { Ticket } from './ticket.js';

type Middleware = (request: IncomingMessage, response: ServerResponse, next: () => void) => void;

/**
 * Answers `VERB <route>/plan` ahead of all routing and body parsing. The app's pipeline then runs once, for the
 * replay, and no route with a parameter in that place can take the request.
 */
export function previewMiddleware(holder: GatewayHolder): Middleware {
  return (request, response, next) => {
    const { gateway } = holder;
    const { method = '', url = '' } = request;
    if (!gateway || Ticket.of(request.socket)) return next();
    const isOurs = gateway.routes.isPlanEndpoint(method, url);
    if (isOurs) {
      response.setHeader('cache-control', 'no-store');
      // Many clients name a content type on every request, and Fastify refuses one that has no body.
      if (!announcesBody(request)) delete request.headers['content-type'];
    }
    const asked = gateway.routes.planRequestOf(method, url);
    if (!asked && !isOurs) return next();

    const connections = new RequestConnections(gateway.connectionQuota);
    response.once('close', () => connections.end());
    inContext({ connections }, () => {
      if (!asked) next();
      else if ('url' in asked) void answer(gateway, request, response, asked.url);
      else sendFailure(response, asked.refusal, 'preview_failed');
    });
  };
}

async function answer(
  gateway: Gateway,
  request: IncomingMessage,
  response: ServerResponse,
  url: string,
): Promise<void> {
  let headers: OutgoingHttpHeaders = {};
  try {
    const stored = await storeRequest(request, url, gateway.storedHeaders, gateway.services.limits);
    const admission = await replay(gateway, stored, request);
    headers = Object.fromEntries(
      Object.entries(admission.headers).filter(
        ([name]) => !/^(content-(type|disposition|encoding)|location|etag)$/.test(name),
      ),
    );
    sendJson(
      response,
      200,
      await preview(
        withLinksFor(gateway.services, admission.input.params),
        admission,
        toPreviewRequest(stored, admission.request),
        {
          decisionId: headerOf(request, 'decision-id'),
          idempotencyKey: headerOf(request, 'idempotency-key'),
        },
      ),
      headers,
    );
  } catch (error) {
    // A client that hangs up while it sends its body is no failure of the app.
    if (error === request.errored) return;
    sendFailure(response, error, 'preview_failed', headers);
  }
}
