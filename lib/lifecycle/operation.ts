import type { Visibility } from '../adapters/typeorm/table-views.js';
import type { ApprovalRule } from '../plan/approval-rules.js';
import type { Isolation, OperationInput } from '../plan/isolation.js';
import type { IssueInput } from '../plan/issue.js';
import type { Plan, Reply } from '../plan/plan.js';
import type { QuotaOwner } from '../plan/quota.js';
import type { ViewOf } from '../plan/table.js';
import type { Scope } from '../scope/scope.js';
import type { CallerId } from './caller.js';

export interface PlannableOptions extends Visibility {
  /** Its name in plans. By default it is made from the class and method names. */
  readonly operation?: string;
  /** For a public route, such as sign-up. Its plans have no caller, and belong to whoever holds the id. */
  readonly anonymous?: boolean;
  /** How long a plan can be executed, in milliseconds. Default 5 minutes, or 1 hour when it needs approval. */
  readonly ttl?: number;
  /** What must still hold at execute. Default `'serializable'`. */
  readonly isolation?: Isolation;
  /** Asked in the preview, again inside execution's transaction, and before a direct call of a route. */
  readonly authorize?: (caller: CallerId, input: OperationInput) => boolean | Promise<boolean>;
  /** Whether a plan must be approved by someone else first. `when` has ready-made rules. */
  readonly approval?: ApprovalRule;
  /** Whether it may be called without a plan. By default it may, unless it has `approval` or is coordinated. */
  readonly direct?: boolean | ((request: never) => boolean);
  /** One line for people. It is given the redacted plan, and only one that is not blocked. */
  readonly summary?: (plan: Plan) => string;
}

export interface Operation {
  readonly name: string;
  /** `Class.method`, for messages. */
  readonly handler: string;
  readonly options: PlannableOptions;
  readonly viewOf: ViewOf;
  /** In one that `combine` has made of several. */
  readonly steps?: readonly Step[];
}

/** One call of an operation. */
export interface Step {
  readonly operation: Operation;
  readonly input: OperationInput;
}

/** How a handler ended. */
export interface HandlerAnswer {
  readonly reply: Reply;
  /** What was wrong with the request. A 5xx has these only where the app tells its client why, as GraphQL does. */
  readonly issues: readonly IssueInput[];
  /** What to throw to pass a failure on to the caller as it is. */
  readonly failure: unknown;
}

/** A request that has passed its middleware and guards, and is paused before its interceptors and handler. */
export interface HeldRequest {
  readonly operation: Operation;
  readonly caller: string;
  /** As the app gave it, which may be a number. */
  readonly callerId: CallerId;
  readonly countedAs: QuotaOwner;
  readonly input: OperationInput;
  /** The platform's request. A provider's method has none. */
  readonly request?: object;
  /** What request-scoped providers get as `REQUEST`: that request, or a resolver's context. */
  readonly injected?: object;
  /** It cannot be reset, so another try needs the request held anew. */
  readonly runsOnce?: boolean;
  /** What else the handler has been given, such as credentials, as text to search in. */
  given?(): string;
  /** What to do about it, if this request differs from the previewed one in something that the app reads. */
  readonly differenceRepair?: string | undefined;
  run(scope: Scope): Promise<HandlerAnswer>;
  /** Undoes what a run did to the request, before another try. */
  reset(): void;
  /**
   * Lets go of the request, whether or not it ran. With `sendAnswer`, its middleware gets the last run's answer, and
   * this resolves to what middleware made of it.
   */
  close(options?: { sendAnswer: boolean }): Promise<Reply | undefined>;
}

/** Whether an answer refuses the caller and not the request. It is then passed on as it is, in place of a plan. */
export function deniesAccess({ status }: Reply): boolean {
  return isDenial(status);
}

export function isDenial(status: number): boolean {
  return status === 401 || status === 403 || status === 429;
}
