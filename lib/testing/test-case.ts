import type { EntityManager } from 'typeorm';
import { tableViews } from '../adapters/typeorm/table-views.js';
import type { Operation } from '../lifecycle/operation.js';
import type { Capture } from '../plan/capture.js';
import type { Mismatch } from '../plan/compare/compare.js';
import type { Plan } from '../plan/plan.js';
import type { ViewOf } from '../plan/table.js';
import { tamper, type Dump, type ExecutionInputs } from '../postgres/index.js';
import type { AppUnderTest } from './app-under-test.js';
import { mismatches, toCapture, type ObservedChange } from './difference.js';
import type { Credentials, OperationClient, OperationRequest, Response } from './operation-client.js';

type Step = ObservedChange & Readonly<{ result: Response }>;

interface Previewed {
  readonly step: Step;
  /** Undefined if the preview was refused outright, as by a guard. */
  readonly plan: Plan | undefined;
  /** Undefined unless the plan can be executed. */
  readonly inputs: ExecutionInputs | undefined;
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
}

/** One request on one arranged state. Each step starts from that state, and runs only if a law asks for it. */
export class TestCase {
  operation: Operation | undefined;
  /** Every refusal that the caller was given. */
  readonly refusals: unknown[] = [];
  #preview: Promise<Previewed> | undefined;
  #execution: Promise<readonly [first: Step, repeat: Step]> | undefined;
  #staleAttempt: Promise<StaleAttempt | undefined> | undefined;
  #direct: Promise<Step> | undefined;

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

  preview(): Promise<Previewed> {
    return (this.#preview ??= this.previewAgain());
  }

  /** Makes a fresh plan, for a law that would spoil the shared one by executing or revoking it. */
  async previewAgain(from = this.arranged): Promise<Previewed> {
    const { app } = this;
    const { guesses, plans } = app.services.database;
    await app.restore(from);
    // Generated requests are often refused, and would soon reach the limit on refused previews.
    await guesses.forget(Number.MAX_SAFE_INTEGER);
    const step = await this.step(() => this.client.preview());
    const plan = step.result.status === 200 ? (step.result.body as Plan) : undefined;
    this.operation ??= plan && app.started.operations.named(plan.operation);
    if (!plan?.plan_id) return { step, plan, inputs: undefined };
    app.planIds.add(plan.plan_id);
    // The laws are about what a plan does once it may run, so the harness stands in for the approver.
    await plans.approve(plan.plan_id, { approved_by: 'harness', approved_at: new Date().toISOString() });
    return { step, plan, inputs: await plans.inputs(plan.plan_id, { withPages: true }) };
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

  capture(step: ObservedChange): Capture {
    return toCapture(step, this.viewOf);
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
    return mismatches(expected, this.capture(step), exempt);
  }
}
