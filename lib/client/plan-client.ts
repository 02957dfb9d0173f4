import type { ChangedRow, ChangeGroup, Decision, EffectGroup, Execution, Plan, Value } from '../plan/plan.js';
import { PlanError, type Conflict } from '../plan/problem.js';
import { BaseUrl } from './base-url.js';
import { ClientError } from './client-error.js';
import type { DecideOptions, OpenDecision, PreviewOptions, ReadOptions, Reasoning } from './reasoning.js';
import { sleep } from './sleep.js';
import { send, type CallOptions, type TransportOptions } from './transport.js';

export interface PlanClientOptions extends TransportOptions {
  /** The app's root, with its global prefix and without a version. Nothing is sent anywhere else. */
  readonly baseUrl: string | URL;
  /** The module's `basePath`, if it has one. */
  readonly basePath?: string;
}

export interface WaitOptions extends CallOptions {
  /** Milliseconds between two looks at the plan. Default 2,000. */
  readonly interval?: number;
}

/** For each plan previewed in one decision, whether it has been executed, or may have been. */
type ExecutedPlans = Map<string, boolean>;
type Group = ChangeGroup | EffectGroup;
type DecisionMethods = Pick<OpenDecision, 'read' | 'preview'>;

/** Previews and executes plans over HTTP. It executes only what `execute` is given. */
export class PlanClient {
  readonly #options: PlanClientOptions;
  readonly #base: BaseUrl;
  readonly #openDecisions = new Set<ExecutedPlans>();

  constructor(options: PlanClientOptions) {
    this.#options = options;
    this.#base = new BaseUrl(options.baseUrl);
  }

  /** Takes the route's own verb and path, without `/plan`. A blocked plan is returned, not thrown. */
  async preview(method: string, path: string, options: PreviewOptions = {}): Promise<Plan> {
    const { query, idempotencyKey = crypto.getRandomValues(new Uint32Array(4)).join('-') } = options;
    const url = this.#base.resolve(path, query);
    url.pathname = url.pathname.replace(/\/?$/, '/plan');
    const headers = { 'idempotency-key': idempotencyKey, ...options.headers };
    return send(this.#options, method.toUpperCase(), url, { ...options, headers, expects: 'request_digest' });
  }

  /** The plan with its present status. */
  get(plan: Plan | string, options?: CallOptions): Promise<Plan> {
    return this.#sendToPlan('GET', plan, '', options);
  }

  revoke(plan: Plan | string, options?: CallOptions): Promise<Plan> {
    return this.#sendToPlan('DELETE', plan, '', options);
  }

  /** Every row of a group, fetched a page at a time. */
  async *rows(group: ChangeGroup, options?: CallOptions): AsyncGenerator<ChangedRow, void> {
    for await (const page of this.#pages(group, options)) yield* page.rows;
  }

  /** Every item of a group of effects, fetched a page at a time. */
  async *items(group: EffectGroup, options?: CallOptions): AsyncGenerator<Value, void> {
    for await (const page of this.#pages(group, options)) yield* page.items;
  }

  /** Resolves once the plan no longer awaits approval. It may then be `revoked` or `expired`, so check it. */
  async waitForApproval(plan: Plan | string, { interval = 2000, signal }: WaitOptions = {}): Promise<Plan> {
    if (typeof plan !== 'string' && plan.status === 'blocked') return plan;
    for (;;) {
      const current = await this.get(plan, { signal });
      if (current.status !== 'awaiting_approval') return current;
      await sleep(interval, signal);
    }
  }

  /** Safe to repeat: a plan runs once, and a repeat gets the same execution. */
  async execute<Body = unknown>(plan: Plan | string, options?: CallOptions): Promise<Execution<Body>> {
    const id = typeof plan === 'string' ? plan : plan.plan_id!;
    const executed = [...this.#openDecisions].find((plans) => plans.get(id) === false);
    executed?.set(id, true);
    try {
      return await this.#sendToPlan('POST', plan, '/execute', options);
    } catch (error) {
      if (error instanceof PlanError && error.status < 500) executed?.set(id, false);
      throw error;
    }
  }

  /**
   * Calls `reasoning` in a new decision, and again in another after a conflict. It is not called again once one of its
   * plans has been executed, since that would do the work twice.
   */
  async decide<Result>(reasoning: Reasoning<Result>, options: DecideOptions = {}): Promise<Result> {
    const { attempts = 3, signal, ...isolation } = options;
    let conflicts: readonly Conflict[] = [];
    for (let attempt = 1; ; attempt++) {
      const url = this.#endpoint('decisions');
      const request = { body: isolation, signal, expects: 'decision_id' };
      const { decision_id, reserved } = await send<Decision>(this.#options, 'POST', url, request);
      const executed: ExecutedPlans = new Map();
      this.#openDecisions.add(executed);
      try {
        const methods = this.#decisionMethods(decision_id, executed, signal);
        const result = await reasoning({ decision_id, attempt, conflicts, ...methods });
        // Closing aborts the decision's plans, and the caller may be about to execute one.
        if (reserved.length > 0 && [...executed.values()].every(Boolean)) await this.#close(decision_id);
        return result;
      } catch (error) {
        await this.#close(decision_id);
        const mayRepeat = attempt < attempts && ![...executed.values()].includes(true);
        if (!mayRepeat || !isConflict(error)) throw error;
        conflicts = error.problem.conflicts ?? [];
      } finally {
        this.#openDecisions.delete(executed);
      }
    }
  }

  #decisionMethods(id: string, executed: ExecutedPlans, signal?: AbortSignal): DecisionMethods {
    const inDecision = (options?: ReadOptions): ReadOptions => ({
      signal,
      ...options,
      headers: { ...options?.headers, 'decision-id': id },
    });
    return {
      read: async (path, options) =>
        send(this.#options, 'GET', this.#base.resolve(path, options?.query), inDecision(options)),
      preview: async (method, path, options) => {
        const plan = await this.preview(method, path, inDecision(options));
        if (plan.plan_id !== null && !executed.has(plan.plan_id))
          executed.set(plan.plan_id, plan.status === 'executed');
        return plan;
      },
    };
  }

  /** Ignores a failure, which must not hide the result of `decide`. The lease releases the locks anyway. */
  async #close(id: string): Promise<void> {
    const url = this.#endpoint('decisions', id);
    await send({ ...this.#options, retries: 0 }, 'DELETE', url, {}).catch(() => undefined);
  }

  async *#pages<Page extends Group>(first: Page, options?: CallOptions): AsyncGenerator<Page> {
    let page = first;
    yield page;
    while (page.next !== null) {
      const url = this.#base.resolve(page.next);
      page = await send<Page>(this.#options, 'GET', url, { ...options, expects: 'next' });
      yield page;
    }
  }

  async #sendToPlan<Body>(
    method: string,
    plan: Plan | string,
    suffix: string,
    options?: CallOptions,
  ): Promise<Body> {
    const url = this.#urlOf(plan);
    url.pathname += suffix;
    return send(this.#options, method, url, { ...options, expects: 'plan_id' });
  }

  #urlOf(plan: Plan | string): URL {
    if (typeof plan === 'string') return this.#endpoint('plans', plan);
    if (plan.links) return this.#base.resolve(plan.links.self);
    const message =
      'The plan is blocked, so it was not stored. Repair what its validation lists, and preview again.';
    throw new ClientError(message, { code: 'plan_blocked' });
  }

  #endpoint(...segments: string[]): URL {
    const prefix = this.#options.basePath?.split('/').filter(Boolean) ?? [];
    return this.#base.resolve([...prefix, ...segments.map(encodeURIComponent)].join('/'));
  }
}

function isConflict(error: unknown): error is PlanError {
  return error instanceof PlanError && ['plan_stale', 'decision_aborted'].includes(error.code);
}
