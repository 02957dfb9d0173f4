import { STATUS_CODES } from 'node:http';
import type { HttpRuntime } from '../http/http-runtime.js';
import { rawRequest, type PlatformRequest } from '../http/platform.js';
import { replayHeaders } from '../http/replay/stored-request.js';
import { toReply } from '../http/responses.js';
import { requestIssues } from '../lifecycle/request-issues.js';
import { snakeCase } from '../plan/column-names.js';
import { saysMore } from '../plan/issue.js';
import { isRecord } from '../plan/json.js';
import type { Reply } from '../plan/plan.js';
import { isProblem } from '../plan/problem.js';
import { ToolRefusal, type ToolProblem } from './tool.js';

interface AppRequest {
  readonly method: string;
  readonly url: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: unknown;
}

/** Headers that describe the MCP message rather than its sender, and so are not passed on to the app. */
const MCP_MESSAGE_HEADERS = /^(mcp-|content-|if-|last-event-id$)/;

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
  const dropped = Object.keys(live.headers).filter((name) => MCP_MESSAGE_HEADERS.test(name));
  const headers = replayHeaders({ method, url, headers: own }, live, dropped, bytes.length);
  const exchange = loopback.send({ method, path: url, headers }, bytes, live);
  try {
    const reply = toReply(await exchange.response, JSON.parse);
    if (reply.status === 200 && isRecord(reply.body)) return reply.body as Answer;
    throw new ToolRefusal(problemOf(reply, [body, headers]));
  } finally {
    exchange.close();
  }
}

/** A guard or a filter refuses in the app's own format. That is given the code that it would have as a blocker. */
function problemOf({ status, body }: Reply, given: unknown): ToolProblem {
  if (isProblem(body)) return body;
  const name = STATUS_CODES[status] ?? `Status ${status}`;
  const [issue] = requestIssues(status, undefined, body, [], given);
  const { code = snakeCase(name), message = name, repair = null, details } = issue ?? {};
  return { status, code, detail: message, repair, ...(saysMore(details) && { details }) };
}
