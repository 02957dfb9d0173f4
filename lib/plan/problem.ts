import { isRecord } from './json.js';
import { SharedClass } from './shared-class.js';

/** One thing that differs from what the plan found or predicted. */
export interface Conflict {
  readonly resource: string;
  readonly reason: 'changed' | 'appeared' | 'disappeared' | 'differs' | 'too_old';
  readonly columns?: readonly string[];
  readonly message: string;
}

const STATUS = {
  unexpected_body: 400,
  body_too_deep: 400,
  misplaced_plan: 400,
  invalid_cursor: 400,
  invalid_decision: 400,
  caller_unknown: 401,
  not_authorized: 403,
  approval_required: 403,
  self_approval: 403,
  cross_site_request: 403,
  plan_not_found: 404,
  decision_not_found: 404,
  operation_not_found: 404,
  plan_stale: 409,
  plan_diverged: 409,
  plan_revoked: 409,
  plan_executed: 409,
  plan_failed: 409,
  decision_aborted: 409,
  plan_expired: 410,
  body_too_large: 413,
  unsupported_body: 415,
  idempotency_key_reused: 422,
  plan_required: 428,
  too_many_attempts: 429,
  quota_exceeded: 429,
  preview_failed: 500,
  execution_failed: 500,
  busy: 503,
} as const;

export type ProblemCode = keyof typeof STATUS;

export const PROBLEM_CODES = Object.keys(STATUS) as ProblemCode[];

/** A refusal, as RFC 9457 problem details. */
export interface Problem {
  readonly type: string;
  readonly title: string;
  readonly status: number;
  readonly code: ProblemCode;
  readonly detail: string;
  readonly repair: string;
  readonly conflicts?: readonly Conflict[];
  /** With `too_many_attempts` and `quota_exceeded`, the seconds to wait. */
  readonly retry_after?: number;
}

const TYPE_PREFIX = 'urn:nestjs-plannable:';

/** Whether a response's body is one of the library's problems, rather than an error in the app's own format. */
export function isProblem(body: unknown): body is Problem {
  return isRecord(body) && String(body.type).startsWith(TYPE_PREFIX);
}

export function problem(
  code: ProblemCode,
  detail: string,
  repair: string,
  conflicts?: readonly Conflict[],
): Problem {
  const title = code.replaceAll('_', ' ').replace(/^./, (first) => first.toUpperCase());
  const type = TYPE_PREFIX + code;
  return { type, title, status: STATUS[code], code, detail, repair, ...(conflicts && { conflicts }) };
}

/** A refusal as an exception. Nothing was written. */
@SharedClass('PlanError')
export class PlanError extends Error {
  override readonly name = 'PlanError';
  readonly code: ProblemCode;
  readonly status: number;

  constructor(
    readonly problem: Problem,
    options?: ErrorOptions,
  ) {
    super(`${problem.detail} ${problem.repair}`, options);
    this.code = problem.code;
    this.status = problem.status;
  }
}

export function refusal(...args: Parameters<typeof problem>): PlanError {
  return new PlanError(problem(...args));
}

export function busy(reason: string): PlanError {
  return refusal('busy', `${reason} Nothing was committed.`, 'Execute the same plan again in a moment.');
}
