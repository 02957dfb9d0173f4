import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { preview } from '../../lifecycle/preview/preview.js';
import { assertShallowBody } from '../../plan/nesting.js';
import { noteOtherRequest } from '../../plan/pacing.js';
import { inContext } from '../../scope/context.js';
import { RequestConnections } from '../../scope/request-connections.js';
import type { HttpRuntime, HttpRuntimeHolder } from '../http-runtime.js';
import { announcesBody, headerOf } from '../platform.js';
import { LiveBody } from '../replay/live-body.js';
import { PendingReplay } from '../replay/pending-replay.js';
import { replayForPreview } from '../replay/replay.js';
import { requestHead, toPreviewRequest, unlistedHeaders } from '../replay/stored-request.js';
import { sendFailure, sendJson } from '../responses.js';
import { requestContexts } from './decision-reads.js';
import { withLinksFor } from './links.js';

/** Headers that describe what the handler would send, and so are wrong for a plan. */
const HANDLER_HEADERS = /^(content-(type|disposition|encoding)|location|etag)$/;

type Middleware = (request: IncomingMessage, response: ServerResponse, next: () => void) => void;

/**
 * Answers `VERB <route>/plan` ahead of all routing and body parsing. The app's pipeline then runs once, for the
 * replay, and no route with a parameter in that place can take the request.
 */
export function previewMiddleware(holder: HttpRuntimeHolder): Middleware {
  return (request, response, next) => {
    const { http } = holder;
    const { method = '', url = '' } = request;
    if (!http || PendingReplay.of(request.socket)) return next();
    const isOurs = http.routes.isPlanEndpoint(method, url);
    if (isOurs) {
      response.setHeader('cache-control', 'no-store');
      // Many clients name a content type on every request, and Fastify refuses one that has no body.
      if (!announcesBody(request)) delete request.headers['content-type'];
    }
    const asked = http.routes.planRequestOf(method, url);
    if (!asked && !isOurs && !(method === 'GET' && 'decision-id' in request.headers)) {
      noteOtherRequest();
      return next();
    }

    const connections = new RequestConnections(http.connectionQuota);
    response.once('close', () => connections.end());
    const context = { connections };
    requestContexts.set(request, context);
    inContext(context, () => {
      if (!asked) next();
      else if ('url' in asked) void answer(http, request, response, asked.url);
      else sendFailure(response, asked.refusal, 'preview_failed');
    });
  };
}

async function answer(
  http: HttpRuntime,
  request: IncomingMessage,
  response: ServerResponse,
  url: string,
): Promise<void> {
  let headers: OutgoingHttpHeaders = {};
  let body: LiveBody | undefined;
  try {
    const head = requestHead(request, url, http.storedHeaders);
    body = await LiveBody.of(request, http.services.limits);
    const receivedAt = Date.now();
    const unlisted = unlistedHeaders(request, http.storedHeaders);
    const held = await replayForPreview(http, head, body, request, unlisted.reads);
    headers = Object.fromEntries(
      Object.entries(held.headers).filter(([name]) => !HANDLER_HEADERS.test(name)),
    );
    let chunks: readonly Buffer[];
    try {
      assertShallowBody(held.request.body, http.services.limits);
      chunks = await body.whole();
    } catch (error) {
      await held.close();
      throw error;
    }
    const services = withLinksFor(http.services, held.input.params);
    const previewed = toPreviewRequest(head, chunks, held.request, receivedAt, unlisted);
    const plan = await preview(services, held, previewed, {
      decisionId: headerOf(request, 'decision-id'),
      idempotencyKey: headerOf(request, 'idempotency-key'),
    });
    sendJson(response, 200, plan, headers);
  } catch (error) {
    // A client that hangs up while it sends its body is no failure of the app.
    if (error === request.errored) return;
    sendFailure(response, error, 'preview_failed', headers);
  } finally {
    body?.close();
  }
}
