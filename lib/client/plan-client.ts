import type { ChangedRow, ChangeGroup, Decision, EffectGroup, Execution, Plan, Value } from '../plan/plan.js';
import { PlanError, type Conflict } from '../plan/problem.js';
import { BaseUrl } from './base-url.js';
import { ClientError } from './client-error.js';
import { pause } from './pause.js';
import type { DecideOptions, OpenDecision, PreviewOptions, ReadOptions, Reasoning } from './reasoning.js';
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

/** For each plan that one decision has previewed, whether it has been executed, or may have been. */
type Ledger = Map<string, boolean>;

/** Previews and executes plans over HTTP. It executes only what `execute` is given. */
export class PlanClient {
  readonly #options: PlanClientOptions;
  readonly #base: BaseUrl;
  readonly #ledgers = new Set<Ledger>();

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
      await pause(interval, signal);
    }
  }

  /** Safe to repeat: a plan runs once, and a repeat gets the same execution. */
  async execute<Body = unknown>(plan: Plan | string, options?: CallOptions): Promise<Execution<Body>> {
    const id = typeof plan === 'string' ? plan : plan.plan_id!;
    const ledger = [...this.#ledgers].find((plans) => plans.get(id) === false);
    ledger?.set(id, true);
    try {
      return await this.#sendToPlan('POST', plan, '/execute', options);
    } catch (error) {
      if (error instanceof PlanError && error.status < 500) ledger?.set(id, false);
      throw error;
    }
  }

  /**
   * Calls the reasoning in a new decision, and again in another after a conflict. It is not called again once
   * one of its plans has been executed, since that would do the work twice.
   */
  async decide<Result>(reasoning: Reasoning<Result>, options: DecideOptions = {}): Promise<Result> {
    const { attempts = 3, signal, ...isolation } = options;
    let conflicts: readonly Conflict[] = [];
    for (let attempt = 1; ; attempt++) {
      const { decision_id, reserved } = await send<Decision>(
        this.#options,
        'POST',
        this.#endpoint('decisions'),
        {
          body: isolation,
          signal,
          expects: 'decision_id',
        },
      );
      const ledger: Ledger = new Map();
      this.#ledgers.add(ledger);
      try {
        const result = await reasoning({
          decision_id,
          attempt,
          conflicts,
          ...this.#within(decision_id, ledger, signal),
        });
        // Closing aborts the decision's plans, and the caller may be about to execute one.
        if (reserved.length > 0 && [...ledger.values()].every(Boolean)) await this.#close(decision_id);
        return result;
      } catch (error) {
        await this.#close(decision_id);
        const mayRepeat = attempt < attempts && ![...ledger.values()].includes(true);
        if (!mayRepeat || !isConflict(error)) throw error;
        conflicts = error.problem.conflicts ?? [];
      } finally {
        this.#ledgers.delete(ledger);
      }
    }
  }

  #within(id: string, ledger: Ledger, signal?: AbortSignal): Pick<OpenDecision, 'read' | 'preview'> {
    const joined = (options?: ReadOptions): ReadOptions => ({
      signal,
      ...options,
      headers: { ...options?.headers, 'decision-id': id },
    });
    return {
      read: async (path, options) =>
        send(this.#options, 'GET', this.#base.resolve(path, options?.query), joined(options)),
      preview: async (method, path, options) => {
        const plan = await this.preview(method, path, joined(options));
        if (plan.plan_id !== null && !ledger.has(plan.plan_id))
          ledger.set(plan.plan_id, plan.status === 'executed');
        return plan;
      },
    };
  }

  /** A failure here must not hide the reasoning's outcome, and the lease releases the locks anyway. */
  async #close(id: string): Promise<void> {
    await send({ ...this.#options, retries: 0 }, 'DELETE', this.#endpoint('decisions', id), {}).catch(
      () => undefined,
    );
  }

  async *#pages<Group extends ChangeGroup | EffectGroup>(
    first: Group,
    options?: CallOptions,
  ): AsyncGenerator<Group, void> {
    let page = first;
    yield page;
    while (page.next !== null) {
      page = await send<Group>(this.#options, 'GET', this.#base.resolve(page.next), {
        ...options,
        expects: 'next',
      });
      yield page;
    }
  }

  async #sendToPlan<Body>(
    method: string,
    plan: Plan | string,
    suffix: string,
    options?: CallOptions,
  ): Promise<Body> {
    const url = this.#locate(plan);
    url.pathname += suffix;
    return send(this.#options, method, url, { ...options, expects: 'plan_id' });
  }

  #locate(plan: Plan | string): URL {
    if (typeof plan === 'string') return this.#endpoint('plans', plan);
    if (plan.links) return this.#base.resolve(plan.links.self);
    throw new ClientError(
      'The plan is blocked, so it was not stored. Repair what its validation lists, and preview again.',
      {
        code: 'plan_blocked',
      },
    );
  }

  #endpoint(...segments: string[]): URL {
    const prefix = this.#options.basePath?.split('/').filter(Boolean) ?? [];
    return this.#base.resolve([...prefix, ...segments.map(encodeURIComponent)].join('/'));
  }
}

function isConflict(error: unknown): error is PlanError {
  return error instanceof PlanError && ['plan_stale', 'decision_aborted'].includes(error.code);
}
