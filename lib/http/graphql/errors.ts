import type { FieldError } from '../../lifecycle/error-fields.js';
import { requestIssues, thrownBody } from '../../lifecycle/request-issues.js';
import type { IssueInput } from '../../plan/issue.js';
import { isRecord, pointerStep } from '../../plan/json.js';
import type { PlanError } from '../../plan/problem.js';

/** An entry of `errors`, either as it was raised or as the app's `formatError` has left it. */
export interface GraphqlError {
  readonly message?: string;
  readonly path?: readonly (string | number)[] | undefined;
  readonly extensions?: Readonly<Record<string, unknown>> | undefined;
  readonly originalError?: unknown;
}

export interface ReportedError {
  readonly raised: GraphqlError;
  /** What the client of a direct call would get. */
  readonly sent: GraphqlError;
}

const UNEXPECTED = 'INTERNAL_SERVER_ERROR';

const DENIALS = new Map<unknown, number>([
  ['UNAUTHENTICATED', 401],
  ['UNAUTHORIZED', 401],
  ['FORBIDDEN', 403],
  ['TOO_MANY_REQUESTS', 429],
]);

/** Pairs the errors that were raised with those in the answer, where a plugin may have added or dropped some. */
export function reportedErrors(raised: readonly GraphqlError[], answer: unknown): ReportedError[] {
  const sent = (isRecord(answer) && Array.isArray(answer.errors) ? answer.errors : []) as GraphqlError[];
  return Array.from({ length: Math.max(raised.length, sent.length) }, (_none, at) => ({
    raised: raised[at] ?? {},
    sent: sent[at] ?? {},
  }));
}

/** The status that a route would have answered with. */
export function statusOf({ raised, sent }: ReportedError): number {
  const thrown = raised.originalError;
  if (isRecord(thrown) && typeof thrown.getStatus === 'function') return Number(thrown.getStatus());
  const { code, http } = raised.extensions ?? {};
  const denial = DENIALS.get(code) ?? DENIALS.get(sent.extensions?.code);
  if (denial) return denial;
  if (isRecord(http) && Number(http.status) >= 400) return Number(http.status);
  // An error with no other behind it is the server's own verdict on the request.
  const isDeliberate =
    code === undefined ? ((thrown ?? raised) as Error).name === 'GraphQLError' : code !== UNEXPECTED;
  return isDeliberate ? 400 : 500;
}

/**
 * An error as blockers, in the words that a direct call would have got. Their paths start with the error's own, which
 * names the mutation. `validated` and `request` are as for `requestIssues`.
 */
export function issuesOf(
  error: ReportedError,
  validated: readonly FieldError[],
  request: unknown,
): IssueInput[] {
  const { raised, sent } = error;
  const { code = UNEXPECTED, stacktrace: _stack, originalError: body, ...extensions } = sent.extensions ?? {};
  const own = { message: sent.message, ...extensions, ...(code !== UNEXPECTED && { code }) };
  const [status, thrown] = [statusOf(error), thrownBody(raised.originalError)];
  const issues =
    status < 500
      ? requestIssues(status, thrown, thrown && isRecord(body) ? body : own, validated, request)
      : requestIssues(400, undefined, { code: 'mutation_failed', ...own }, [], request);
  const at = (raised.path ?? sent.path ?? []).map((step) => pointerStep(String(step))).join('');
  return issues.map((found) => ({ ...found, path: at + (found.path ?? '') || null }));
}

/** A resolver that returns an error fails its field, and Nest's filters and log never see it. */
export function asFieldError({ problem }: PlanError, more?: object): Error {
  const { code, status, detail, repair } = problem;
  return Object.assign(new Error(detail), { extensions: { code, status, repair, ...more } });
}
