import type { Server } from 'node:http';
import supertest from 'supertest';
import { reportedErrors } from '../http/graphql/errors.js';
import type { CallerId } from '../lifecycle/caller.js';
import { callMethod } from '../nest/providers/method-call.js';
import { Planner } from '../nest/providers/planner.js';
import type { Runtime, Started } from '../nest/runtime.js';
import { copier } from '../plan/copy.js';
import { isRecord, toJson } from '../plan/json.js';
import type { Plan } from '../plan/plan.js';

type Headers = Readonly<Record<string, string>>;
type Payload = object | string;

export interface HttpRequest {
  readonly method: string;
  /** The route's own path, with any query, and without `/plan`. */
  readonly path: string;
  /** A `FormData` is sent as a multipart body. */
  readonly body?: object | string | undefined;
  readonly headers?: Headers | undefined;
}

export interface MethodRequest {
  readonly operation: string;
  readonly args: readonly unknown[];
  readonly caller: CallerId;
}

export type OperationRequest = HttpRequest | MethodRequest;

/** Headers for a route, and a caller's id for a provider's method. */
export type Credentials = Headers | CallerId;

export interface Response {
  readonly status: number;
  readonly body: unknown;
}

/** The `code` of a refusal. */
export function codeOf({ body }: Response): unknown {
  return isRecord(body) ? body.code : undefined;
}

/** Everything a caller can do with one request, through HTTP or through `Planner`. `as` is another caller. */
export interface OperationClient {
  preview(): Promise<Response>;
  direct(): Promise<Response>;
  execute(plan: Plan, as?: Credentials): Promise<Response>;
  /** Follows one of a plan's links. */
  read(plan: Plan, link: string, as?: Credentials): Promise<Response>;
  revoke(plan: Plan, as?: Credentials): Promise<Response>;
}

export function httpClient(server: Server, request: HttpRequest): OperationClient {
  const { method, path, body, headers = {} } = request;
  const send = async (verb: string, url: string, as: Credentials, payload?: Payload): Promise<Response> => {
    const kept = Object.entries(as as Headers).filter(
      ([name]) => payload !== undefined || !/^content-/i.test(name),
    );
    const form = payload instanceof FormData ? new globalThis.Response(payload) : undefined;
    const answer = await supertest(server)
      [verb.toLowerCase() as 'get'](url)
      .set(Object.fromEntries([...kept, ...(form?.headers ?? [])]))
      .send(form ? Buffer.from(await form.arrayBuffer()) : payload);
    return { status: answer.status, body: answer.type.includes('json') ? answer.body : answer.text || null };
  };
  return {
    preview: () => send(method, path.replace(/\/?(\?|$)/, '/plan$1'), headers, body),
    direct: () => send(method, path, headers, body).then((response) => withGraphqlStatus(body, response)),
    execute: (plan, as = headers) => send('POST', plan.links!.execute, as),
    read: (_plan, link, as = headers) => send('GET', link, as),
    revoke: (plan, as = headers) => send('DELETE', plan.links!.self, as),
  };
}

/** GraphQL answers 200 whatever happens, and the laws tell a refusal by its status and its code. */
function withGraphqlStatus(payload: unknown, response: Response): Response {
  const isGraphql = isRecord(payload) && typeof payload.query === 'string' && response.status === 200;
  const [error] = isGraphql ? reportedErrors([], response.body) : [];
  if (!error) return response;
  return { status: 400, body: { code: error.sent.extensions?.code, ...(response.body as object) } };
}

export function methodClient(runtime: Runtime, started: Started, request: MethodRequest): OperationClient {
  const { operation, args, caller } = request;
  const planner = new Planner(runtime);
  const by = (as: Credentials = caller): { caller: CallerId } => ({ caller: as as CallerId });
  return {
    preview: () => respond(planner.preview(operation, args, by())),
    direct: () => respond(callMethod(started.operations.named(operation)!, copier()([...args]))),
    execute: (plan, as) => respond(planner.execute(plan.plan_id!, by(as))),
    read: (plan, link, as) => {
      const section = /\/(changes|effects)\?/.exec(link)?.[1] as 'changes' | 'effects' | undefined;
      return respond(
        section ? planner[section](plan.plan_id!, link, by(as)) : planner.get(plan.plan_id!, by(as)),
      );
    },
    revoke: (plan, as) => respond(planner.revoke(plan.plan_id!, by(as))),
  };
}

/** Gives a method's result or error the form of an HTTP response, so that the laws treat both alike. */
async function respond(answer: Promise<unknown>): Promise<Response> {
  let body: unknown;
  try {
    body = await answer;
  } catch (error) {
    const { status, problem, response } = isRecord(error) ? error : ({} as Record<string, unknown>);
    return { status: typeof status === 'number' ? status : 500, body: problem ?? response ?? String(error) };
  }
  return { status: 200, body: toJson(body) };
}
