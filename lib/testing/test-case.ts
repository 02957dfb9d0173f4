import type { EntityManager } from 'typeorm';
import { tableViews } from '../adapters/typeorm/table-views.js';
import { combine, namesIn } from '../lifecycle/combined-operation.js';
import type { Operation } from '../lifecycle/operation.js';
import type { Capture } from '../plan/capture.js';
import type { Mismatch } from '../plan/compare/compare.js';
import type { Plan } from '../plan/plan.js';
import type { ViewOf } from '../plan/table.js';
import { tamper, type Dump, type ExecutionInputs } from '../postgres/index.js';
import type { AppUnderTest } from './app-under-test.js';
import { mismatches, toCapture, withNewTokens, type ObservedChange } from './difference.js';
import type { Change } from './memory/changes.js';
import { PreviewWatch, type MemoryUse } from './memory/preview-watch.js';
import { findTraces } from './memory/traces.js';
import type { Credentials, OperationClient, OperationRequest, Response } from './operation-client.js';
import { findDisturbance } from './overlap/disturbance.js';

export type Step = ObservedChange & Readonly<{ result: Response }>;

interface Previewed {
  readonly step: Step;
  /** Undefined if the preview was refused outright, as by a guard. */
  readonly plan: Plan | undefined;
  /** Undefined unless the plan can be executed. */
  readonly inputs: ExecutionInputs | undefined;
  /** Undefined unless memory was watched. */
  readonly memory: MemoryUse | undefined;
}

interface StaleAttempt {
  /** What was done to the database between the preview and the execute. */
  readonly tampering: string;
  readonly step: Step;
}

interface TestCaseOptions {
  readonly request: OperationRequest;
  readonly otherCaller: Credentials | undefined;
  /** Selects the row that `staleAttempt` changes between the preview and the execute. */
  readonly choice: number;
  readonly watchesMemory: boolean;
  readonly effort: Effort;
}

/**
 * How hard a case looks for faults in memory. Each level adds to the one before it.
 * - `light` compares memory before and after the preview, and at its timers.
 * - `thorough` also compares it at each statement, and tries one overlap.
 * - `first` also previews slightly different requests.
 * - `only` tries every overlap.
 */
export type Effort = 'light' | 'thorough' | 'first' | 'only';

/** One request on one arranged state. Each step starts from that state, and runs only if a law asks for it. */
export class TestCase {
  operation: Operation | undefined;
  /** Every refusal that the caller was given. */
  readonly refusals: unknown[] = [];
  #preview: Promise<Previewed> | undefined;
  #execution: Promise<readonly [first: Step, repeat: Step]> | undefined;
  #staleAttempt: Promise<StaleAttempt | undefined> | undefined;
  #direct: Promise<Step> | undefined;
  #traces: Promise<readonly Change[]> | undefined;
  #disturbance: Promise<string | undefined> | undefined;

  private constructor(
    readonly app: AppUnderTest,
    readonly client: OperationClient,
    readonly arranged: Dump,
    readonly options: TestCaseOptions,
  ) {}

  /** Restores the database to how the run found it, and applies `arrange`. The case starts from the result. */
  static async arrange(
    app: AppUnderTest,
    arrange: ((manager: EntityManager) => unknown) | undefined,
    options: TestCaseOptions,
  ): Promise<TestCase> {
    await app.restore(app.original);
    const { after } = await app.observe(async () => arrange?.(app.services.app.dataSource.manager));
    return new TestCase(app, await app.clientFor(options.request), after, options);
  }

  get viewOf(): ViewOf {
    return this.operation?.viewOf ?? tableViews(this.app.services.app.dataSource, {});
  }

  /** Whether the operation is `anonymous`. It is known once the case has been previewed. */
  get isPublic(): boolean {
    return this.operation?.options.anonymous === true;
  }

  preview(): Promise<Previewed> {
    return (this.#preview ??= this.#makePlan(this.arranged, this.options.watchesMemory));
  }

  /** Makes a fresh plan, for a law that would spoil the shared one by executing or revoking it. */
  previewAgain(from = this.arranged): Promise<Previewed> {
    return this.#makePlan(from, false);
  }

  /** Returns the function that sends a preview, whose plan is erased when the harness ends. */
  async preparePreview(client = this.client): Promise<() => Promise<Response>> {
    // Generated requests are often refused, and would soon reach the limit on refused previews.
    await this.app.services.database.guesses.forget(Number.MAX_SAFE_INTEGER);
    return async () => {
      const response = await client.preview();
      const id = response.status === 200 && (response.body as Plan).plan_id;
      if (id) this.app.planIds.add(id);
      return response;
    };
  }

  /** What one more preview, of any request, does to memory. */
  async memoryUseOf(request: OperationRequest): Promise<MemoryUse> {
    const { app } = this;
    await app.restore(this.arranged);
    const send = await this.preparePreview(await app.clientFor(request));
    return (await PreviewWatch.during(() => app.observe(send), app.services, app.memory, false))[1];
  }

  traces(): Promise<readonly Change[]> {
    return (this.#traces ??= findTraces(this));
  }

  disturbance(): Promise<string | undefined> {
    return (this.#disturbance ??= findDisturbance(this));
  }

  async #makePlan(from: Dump, watchesMemory: boolean): Promise<Previewed> {
    const { app, options } = this;
    const { plans } = app.services.database;
    await app.restore(from);
    const send = await this.preparePreview();
    const [step, memory] = watchesMemory
      ? await PreviewWatch.during(() => this.step(send), app.services, app.memory, options.effort !== 'light')
      : [await this.step(send)];
    const plan = step.result.status === 200 ? (step.result.body as Plan) : undefined;
    this.operation ??= plan && operationOf(app, plan);
    if (!plan?.plan_id) return { step, plan, memory, inputs: undefined };
    // The laws are about what a plan does once it may run, so the harness stands in for the approver.
    await plans.approve(plan.plan_id, { approved_by: 'harness', approved_at: new Date().toISOString() });
    return { step, plan, memory, inputs: await plans.inputs(plan.plan_id, { withPages: true }) };
  }

  /** The plan's execution, and a repeat of it. Only for a plan that can be executed. */
  execution(): Promise<readonly [first: Step, repeat: Step]> {
    return (this.#execution ??= this.preview().then(async ({ plan }) => {
      await this.app.restore(this.arranged);
      const execute = (): Promise<Step> => this.step(() => this.client.execute(plan!));
      return [await execute(), await execute()] as const;
    }));
  }

  /** An execute after a change to a row that the plan depends on. Undefined if there is no such plan or row. */
  staleAttempt(): Promise<StaleAttempt | undefined> {
    return (this.#staleAttempt ??= this.preview().then(async (first) => {
      if (!first.inputs) return undefined;
      const { plan, inputs } = await this.previewAgain();
      const { app, arranged, viewOf, options } = this;
      const { result: tampering } = await app.observe(
        async () => inputs && tamper(app.dumper, arranged, inputs, viewOf, options.choice),
      );
      return tampering ? { tampering, step: await this.step(() => this.client.execute(plan!)) } : undefined;
    }));
  }

  direct(): Promise<Step> {
    return (this.#direct ??= this.directAgain());
  }

  async directAgain(): Promise<Step> {
    await this.app.restore(this.arranged);
    return this.app.observe(() => this.client.direct());
  }

  async step(send: () => Promise<Response>): Promise<Step> {
    const step = await this.app.observe(send);
    if (step.result.status >= 400) this.refusals.push(step.result.body);
    return step;
  }

  /** What a real call did, as a plan for another one. */
  capture(step: ObservedChange): Capture {
    const { constants } = this.app.services.app;
    return withNewTokens(toCapture(step, this.viewOf), step.before, this.options.request, constants());
  }

  /** How a step differs from `expected`, apart from the tables that the plan's declared triggers write. */
  async compare(expected: Capture, step: ObservedChange): Promise<Mismatch[]> {
    const { plan } = await this.preview();
    const declared = Object.entries(this.app.services.app.triggers);
    const isFired = (key: string): boolean =>
      plan!.assumptions.some(({ dependency }) => `.${key}`.endsWith(dependency.replace('trigger:', '.')));
    const exempt = declared
      .flatMap(([key, { writes = [] }]) => (isFired(key) ? writes : []))
      .map((name) => name.replace(/^public\./, ''));
    return mismatches(expected, toCapture(step, this.viewOf), exempt);
  }
}

/** The harness uses only an operation's options and views, so its steps are given no input. */
function operationOf({ started }: AppUnderTest, plan: Plan): Operation {
  const input = { params: {}, query: {}, body: undefined, args: [] };
  return combine(
    namesIn(plan.operation).map((name) => ({ operation: started.operations.named(name)!, input })),
  );
}
