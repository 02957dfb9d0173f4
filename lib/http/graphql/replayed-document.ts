import type { CallHandler } from '@nestjs/common';
import { ExecutionContextHost } from '@nestjs/core/helpers/execution-context-host.js';
import type { GraphQLResolveInfo } from 'graphql';
import { lastValueFrom } from 'rxjs';
import { notAuthorized } from '../../lifecycle/authorize.js';
import type { CallerId } from '../../lifecycle/caller.js';
import { combine } from '../../lifecycle/combined-operation.js';
import type { FieldError } from '../../lifecycle/error-fields.js';
import { isDenial, type Operation, type Step } from '../../lifecycle/operation.js';
import { PlanError } from '../../plan/problem.js';
import { currentContext, enterContext, inContext, type Context } from '../../scope/context.js';
import type { Scope, StepStart } from '../../scope/scope.js';
import { hookGuards } from '../guard-hooks.js';
import { inputOf, rawRequest, type PlatformRequest, type PlatformResponse } from '../platform.js';
import { fieldErrorsOf } from '../replay/field-errors.js';
import type { Dispatcher, PendingReplay, Verdict } from '../replay/pending-replay.js';
import { isolateSession } from '../replay/session.js';
import { toReply, type RawResponse } from '../responses.js';
import { adoptUser } from './context.js';
import { mutationsIn, type ParsedRequest } from './document.js';
import {
  asFieldError,
  issuesOf,
  reportedErrors,
  statusOf,
  type GraphqlError,
  type ReportedError,
} from './errors.js';
import { batched, noMutation, notPlannable, replaced } from './refusals.js';

/** The key of a `ReplayedDocument` in its GraphQL context, and in the async context of its execution. */
const DOCUMENT = Symbol.for('nestjs-plannable.document');

/** How many errors become blockers. A list's field resolver may fail for each of its items. */
const MOST_ERRORS = 20;

interface Mutation extends Step {
  start?: StepStart;
  /** Set while its decorated resolver is called only so that the guards identify the caller. */
  isIdentifying?: boolean;
  hasRun?: boolean;
  fieldErrors?: FieldError[];
}

/**
 * A GraphQL request that is being replayed. It is held where its first mutation has passed its guards, since only then
 * is the caller known. All that follows runs in one scope: that resolver, the field resolvers, and the later mutations
 * with their guards.
 */
export class ReplayedDocument implements Dispatcher {
  subject!: Step;
  context!: object;
  /** By their keys in the answer. */
  readonly #mutations = new Map<string | number, Mutation>();
  /** The executor's async context. It is given the scope when there is one. */
  readonly #execution: Context;
  /** The errors that the scope reports itself. */
  readonly #accounted = new WeakSet<object>();
  #raised: readonly GraphqlError[] = [];
  #refusal: PlanError | undefined;
  #arrival: Promise<Scope | undefined> | undefined;
  #abandon = (): void => {};
  #caller: CallerId | undefined;

  constructor(
    private readonly pending: PendingReplay,
    private readonly request: PlatformRequest,
    private readonly response: PlatformResponse,
    /** The endpoint's plannable mutations, by field name. */
    private readonly operations: ReadonlyMap<string, Operation>,
  ) {
    this.#execution = this.attachTo({ connections: pending.context.connections });
  }

  static in(context: object | undefined): ReplayedDocument | undefined {
    return (context as { [DOCUMENT]?: ReplayedDocument } | undefined)?.[DOCUMENT];
  }

  /** A schema's own middleware may give a resolver another context, so the async context is asked too. */
  static of(context: object): ReplayedDocument | undefined {
    return ReplayedDocument.in(context) ?? ReplayedDocument.in(currentContext());
  }

  attachTo<Holder extends object>(context: Holder): Holder {
    return Object.assign(context, { [DOCUMENT]: this });
  }

  /** Finds the document's mutations before anything has run, and throws unless they can be planned together. */
  read(parsed: ParsedRequest): void {
    try {
      if (Array.isArray(this.request.body)) throw batched();
      const calls = mutationsIn(parsed);
      if (!calls) return;
      for (const { key, field, args } of calls) {
        const operation = this.operations.get(field);
        if (!operation) throw notPlannable(field);
        this.#mutations.set(key, { operation, input: { ...inputOf(this.request), body: args } });
      }
      const steps = [...this.#mutations.values()];
      if (!steps[0]) throw noMutation();
      this.subject = { operation: combine(steps), input: steps[0].input };
    } catch (error) {
      if (!(error instanceof PlanError)) throw error;
      this.#refusal = error;
      throw asFieldError(error, { http: { status: error.status } });
    }
  }

  /** Call it in the function that goes on to execute the document, and before that function's next `await`. */
  willExecute(context: object): void {
    enterContext(this.#execution);
    hookGuards(context, (ask, args) => {
      const { scope } = this.#execution;
      // The guards that identify the caller run for real, as a route's do. So does whatever they leave running.
      if (!scope) return inContext(this.pending.context, () => ask(args));
      const { path } = (args[3] ?? {}) as Partial<GraphQLResolveInfo>;
      if (path && !path.prev) this.#begin(this.#mutations.get(path.key), scope);
      return ask(args);
    });
  }

  didRaise(errors: readonly GraphqlError[]): void {
    this.#raised = errors;
  }

  /** Runs the interceptors, pipes and resolver of a mutation that has passed its guards. */
  async resolve(
    operation: Operation | undefined,
    context: object,
    { path, fieldName }: GraphQLResolveInfo,
    next: CallHandler,
  ): Promise<unknown> {
    const mutation = this.#mutations.get(path.key);
    if (!mutation || mutation.operation !== operation) this.#refusal ??= notPlannable(fieldName);
    const scope = this.#refusal ? undefined : await (this.#arrival ??= this.#hold(context));
    if (!scope) return new Error('The mutation was not run.');
    if (mutation!.isIdentifying) return null;
    mutation!.hasRun = true;
    this.#begin(mutation, scope);
    const validated = fieldErrorsOf(scope).length;
    try {
      return await scope.enter(
        async () => (await this.#authorize(mutation!)) ?? lastValueFrom(next.handle()),
      );
    } catch (exception) {
      mutation!.fieldErrors = fieldErrorsOf(scope).slice(validated);
      if (!scope.accountsFor(exception)) throw exception;
      // Nest would log such an exception with the statement's values in it.
      const silent = new Error('The mutation was stopped.');
      this.#accounted.add(silent);
      return silent;
    }
  }

  /** Runs what the schema has in a mutation's place, in the scope. It is refused unless it calls the decorated resolver. */
  async resolveTransformed(
    { path, fieldName }: GraphQLResolveInfo,
    decorated: () => unknown,
    transformed: () => unknown,
  ): Promise<unknown> {
    const mutation = this.#mutations.get(path.key)!;
    if (!this.#execution.scope) {
      mutation.isIdentifying = true;
      const answer = await decorated();
      mutation.isIdentifying = false;
      if (!this.#execution.scope) return answer;
    }
    const { scope } = this.#execution;
    this.#begin(mutation, scope);
    const answer = await scope.enter(transformed);
    if (mutation.hasRun || answer instanceof Error) return answer;
    return asFieldError((this.#refusal ??= replaced(fieldName)));
  }

  identified(caller: CallerId | undefined): void {
    this.#caller = caller;
  }

  abandon(): void {
    this.#abandon();
  }

  judge(response: RawResponse, scope?: Scope): Verdict {
    const errors = reportedErrors(this.#raised, toReply(response, JSON.parse).body);
    if (this.#refusal) {
      const { status, code, detail, repair } = this.#refusal.problem;
      return {
        response: { ...response, status },
        issues: [{ code, message: detail, repair }],
        refusal: this.#refusal,
      };
    }
    if (!scope && response.status >= 400 && response.status < 500) return { response, issues: [] };
    // No mutation has run, so a guard has refused, even if a filter has turned that into data.
    if (errors.length === 0) return { response: scope ? response : { ...response, status: 403 }, issues: [] };

    if (scope) scope.refusedAt = this.#mutationOf(errors[0]!)?.start;
    const denials = errors.filter((error) => isDenial(statusOf(error)));
    if (denials.length > 0) return { response: withOnly(denials, response), issues: [] };
    const unaccounted = errors.filter(
      ({ raised: { originalError: thrown } }) =>
        !this.#accounted.has(thrown as object) && !scope?.accountsFor(thrown),
    );
    const given = [[...this.#mutations.values()].map(({ input }) => input), rawRequest(this.request).headers];
    const issues = unaccounted.slice(0, MOST_ERRORS).flatMap((error) => {
      const failed = error.raised.path?.length === 1 ? this.#mutationOf(error) : undefined;
      return issuesOf(error, failed?.fieldErrors ?? [], given);
    });
    return { response: withOnly(errors, response), issues };
  }

  /** Resolves to the scope, or to undefined if the request is let go without a run. */
  async #hold(context: object): Promise<Scope | undefined> {
    const { pending, request, response } = this;
    this.context = context;
    const abandoned = new Promise<undefined>((resolve) => (this.#abandon = () => resolve(undefined)));
    const arrival = new ExecutionContextHost([adoptUser(request, context), response]);
    const scope = await Promise.race([pending.arrive(arrival), abandoned]);
    if (scope) isolateSession(request, response, scope);
    Object.assign(this.#execution, { scope, connections: undefined });
    return scope;
  }

  #begin(mutation: Mutation | undefined, scope: Scope): void {
    if (mutation) mutation.start ??= scope.beginStep(mutation.operation.name);
  }

  /** The first mutation's `authorize` has been asked before the run. A later one's sees what the earlier ones wrote. */
  async #authorize(mutation: Mutation): Promise<Error | undefined> {
    const [[first], { operation, input }] = [this.#mutations.values(), mutation];
    const { authorize } = operation.options;
    if (!authorize || mutation === first || (await authorize(this.#caller!, input)) === true)
      return undefined;
    return asFieldError((this.#refusal = notAuthorized(operation)));
  }

  #mutationOf({ raised }: ReportedError): Mutation | undefined {
    return this.#mutations.get(raised.path?.[0] ?? '');
  }
}

/** The answer under the errors' own status. It has no `data`, which nothing committed and a plan might hide. */
function withOnly(errors: readonly ReportedError[], response: RawResponse): RawResponse {
  const { etag: _etag, ...headers } = response.headers;
  const status = errors.map(statusOf).reduce((a, b) => Math.max(a, b));
  return { status, headers, body: Buffer.from(JSON.stringify({ errors: errors.map(({ sent }) => sent) })) };
}
