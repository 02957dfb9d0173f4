import { STATUS_CODES } from 'node:http';
import type { HttpRuntime } from '../http/http-runtime.js';
import { rawRequest, type PlatformRequest } from '../http/platform.js';
import { replayHeaders } from '../http/replay/stored-request.js';
import { toReply } from '../http/responses.js';
import { requestIssues } from '../lifecycle/request-issues.js';
import { snakeCase } from '../plan/column-names.js';
import { isRecord } from '../plan/json.js';
import type { Reply } from '../plan/plan.js';
import type { Problem } from '../plan/problem.js';
import { ToolRefusal } from './tool.js';

export interface AppRequest {
  readonly method: string;
  readonly url: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: unknown;
}

/** These describe the MCP message, and say nothing of who sent it. */
const OF_THE_MESSAGE = /^(mcp-|content-|if-|last-event-id$)/;

/** Sends a request through the app's whole pipeline as the caller of `request`, and gives the JSON of a 200. */
export async function send<Answer>(
  { loopback }: HttpRuntime,
  request: PlatformRequest,
  { method, url, headers: given, body }: AppRequest,
): Promise<Answer> {
  const live = rawRequest(request);
  const bytes = Buffer.from(JSON.stringify(body) ?? '');
  const host = live.headers.host ?? live.headers[':authority'];
  const own = {
    accept: 'application/json',
    ...(host && { host }),
    ...(body !== undefined && { 'content-type': 'application/json' }),
    ...given,
  };
  const dropped = Object.keys(live.headers).filter((name) => OF_THE_MESSAGE.test(name));
  const headers = replayHeaders({ method, url, headers: own, body: '' }, live, dropped, bytes.length);
  const exchange = loopback.send({ method, path: url, headers }, bytes, live);
  try {
    const reply = toReply(await exchange.response);
    if (reply.status === 200 && isRecord(reply.body)) return reply.body as Answer;
    throw new ToolRefusal(problemOf(reply));
  } finally {
    exchange.close();
  }
}

/** A guard or a filter answers in the app's own format, which gets a code as a blocker would. */
function problemOf({ status, body }: Reply): ToolRefusal['problem'] {
  if (isRecord(body) && String(body.type).startsWith('urn:nestjs-plannable:'))
    return body as unknown as Problem;
  const name = STATUS_CODES[status] ?? `Status ${status}`;
  const [found] = requestIssues(status, undefined, body);
  return {
    status,
    code: found?.code ?? snakeCase(name),
    detail: found?.message ?? name,
    repair: found?.repair ?? null,
  };
}
