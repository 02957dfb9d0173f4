import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { finished } from 'node:stream';
import { keepingDeepAsText } from '../plan/nesting.js';
import type { Reply } from '../plan/plan.js';
import { PlanError, problem, type Problem, type ProblemCode } from '../plan/problem.js';
import { logger } from '../scope/logger.js';
import { announcesBody } from './platform.js';

/** Headers that describe one connection or one body, and so are not copied to another response. */
const MESSAGE_HEADERS = /^(connection|keep-alive|transfer-encoding|date|content-length)$/;

/** Milliseconds for which a client that has been answered may go on sending its body. */
const LINGER = 5000;

type Parse = (json: string) => unknown;

export interface RawResponse {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Buffer;
}

/** The app's own refusal, such as a guard's, on its way to the client unchanged. */
export class PassedThrough extends Error {
  override readonly name = 'PassedThrough';

  constructor(readonly response: RawResponse) {
    super(`The app answered ${response.status}.`);
  }
}

/** By default, JSON that is too deep to be stored and shown stays text. */
export function toReply({ status, headers, body }: RawResponse, parse: Parse = keepingDeepAsText): Reply {
  const type = headers['content-type'] ?? '';
  const { 'set-cookie': _cookies, ...shown } = withoutMessageHeaders(headers);
  return {
    status,
    headers: shown as Reply['headers'],
    body: body.length === 0 ? null : decodeBody(type, body, parse),
  };
}

export function sendJson(
  response: ServerResponse,
  status: number,
  body: unknown,
  headers: OutgoingHttpHeaders = {},
): void {
  const bytes = Buffer.from(JSON.stringify(body));
  send(response, status, { 'content-type': 'application/json; charset=utf-8', ...headers }, bytes);
}

export function sendRaw(response: ServerResponse, { status, headers, body }: RawResponse): void {
  send(response, status, withoutMessageHeaders(headers), body);
}

export function sendFailure(
  response: ServerResponse,
  error: unknown,
  otherwise: ProblemCode,
  headers: OutgoingHttpHeaders = {},
): void {
  if (error instanceof PassedThrough) return sendRaw(response, error.response);
  if (!(error instanceof PlanError)) logger.error(error instanceof Error ? error.stack : String(error));
  const refused =
    error instanceof PlanError
      ? error.problem
      : problem(otherwise, 'The request failed unexpectedly.', "See the server's log, then try again.");
  sendJson(response, refused.status, refused, {
    ...headers,
    'content-type': 'application/problem+json; charset=utf-8',
    ...problemHeaders(refused),
  });
}

export function problemHeaders({ code, retry_after }: Problem): Record<string, string> {
  return {
    ...(code === 'busy' && { 'retry-after': '1' }),
    ...(retry_after && { 'retry-after': String(retry_after) }),
    ...(code === 'body_too_large' && { connection: 'close' }),
  };
}

/** Writes on Node's own response, so that no envelope or serializer of the app reshapes the wire format. */
function send(response: ServerResponse, status: number, headers: OutgoingHttpHeaders, body: Buffer): void {
  for (const [name, value] of Object.entries(headers))
    if (value !== undefined) response.setHeader(name, value);
  response.setHeader('cache-control', 'no-store');
  response.setHeader('content-length', body.length);
  response.statusCode = status;
  if (announcesBody(response.req) && !response.req.complete) endAfterUpload(response, body);
  else response.end(body);
}

/** Ending a response may close its connection, and a client that is still sending would then lose the answer. */
function endAfterUpload(response: ServerResponse, body: Buffer): void {
  response.write(body);
  const timer = setTimeout(() => response.end(), LINGER).unref();
  finished(response.req.resume(), () => {
    clearTimeout(timer);
    response.end();
  });
}

function withoutMessageHeaders(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !MESSAGE_HEADERS.test(name)));
}

function decodeBody(type: string, body: Buffer, parse: Parse): unknown {
  if (!/^text\/|json|xml/.test(type) && type !== '') return { $base64: body.toString('base64') };
  try {
    return type.includes('json') ? parse(body.toString()) : body.toString();
  } catch {
    return body.toString();
  }
}
