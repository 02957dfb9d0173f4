import { tableViews } from '../adapters/typeorm/table-views.js';
import type { Operation } from '../lifecycle/operation.js';
import type { Capture } from '../plan/capture.js';
import type { Mismatch } from '../plan/compare/compare.js';
import type { Plan } from '../plan/plan.js';
import type { ViewOf } from '../plan/table.js';
import { tamper, type Dump, type ExecutionInputs } from '../postgres/index.js';
import type { AppUnderTest } from './app-under-test.js';
import { firstTrace, mismatches, toCapture, type ObservedChange } from './difference.js';
import type { Credentials, OperationClient, OperationRequest, Response } from './operation-client.js';

export type Step = ObservedChange & Readonly<{ result: Response }>;

export interface Previewed {
  readonly step: Step;
  /** Undefined if the app turned the request away. */
  readonly plan: Plan | undefined;
  /** Undefined unless the plan can be executed. */
  readonly inputs: ExecutionInputs | undefined;
}

export interface StaleAttempt {
  /** What was done to the database between the preview and the execute. */
  readonly change: string;
  readonly step: Step;
}

export interface TestCaseOptions {
  readonly request: OperationRequest;
  readonly otherCaller: Credentials | undefined;
  /** Picks among the rows that could be changed behind the plan's back. */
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

  constructor(
    readonly app: AppUnderTest,
    readonly client: OperationClient,
    readonly arranged: Dump,
    readonly options: TestCaseOptions,
  ) {}

  get viewOf(): ViewOf {
    return this.operation?.viewOf ?? tableViews(this.app.started.services.app.dataSource, {});
  }

  preview(): Promise<Previewed> {
    return (this.#preview ??= this.previewAgain());
  }

  /** A plan of its own, for a law that uses one up. */
  async previewAgain(from = this.arranged): Promise<Previewed> {
    const { app } = this;
    await app.restore(from);
    // Generated requests are refused far more often than a caller's may be.
    await app.started.services.database.guesses.forget(Number.MAX_SAFE_INTEGER);
    const step = await this.step(() => this.client.preview());
    const plan = step.result.status === 200 ? (step.result.body as Plan) : undefined;
    this.operation ??= plan && app.started.operations.named(plan.operation);
    if (!plan?.plan_id) return { step, plan, inputs: undefined };
    app.planIds.add(plan.plan_id);
    // The laws are about what a plan does once it may run, so the harness stands in for the approver.
    await app.started.services.database.plans.approve(plan.plan_id, {
      approved_by: 'harness',
      approved_at: new Date().toISOString(),
    });
    return {
      step,
      plan,
      inputs: await app.started.services.database.plans.inputs(plan.plan_id, { withPages: true }),
    };
  }

  /** The plan's execution, and a repeat of it. Only for a plan that can be executed. */
  execution(): Promise<readonly [first: Step, repeat: Step]> {
    return (this.#execution ??= this.preview().then(async ({ plan }) => {
      await this.app.restore(this.arranged);
      return [
        await this.step(() => this.client.execute(plan!)),
        await this.step(() => this.client.execute(plan!)),
      ] as const;
    }));
  }

  /** An execute after a change to a row that the plan depends on. Undefined if there is no such plan or row. */
  staleAttempt(): Promise<StaleAttempt | undefined> {
    return (this.#staleAttempt ??= this.preview().then(async (first) => {
      if (!first.inputs) return undefined;
      const { plan, inputs } = await this.previewAgain();
      const { result: change } = await this.app.observe(
        async () =>
          inputs && tamper(this.app.dumper, this.arranged, inputs, this.viewOf, this.options.choice),
      );
      return change ? { change, step: await this.step(() => this.client.execute(plan!)) } : undefined;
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

  /** The first thing that a step changed or sent. A rolled-back insert uses up an id, so sequences count only if asked. */
  traceOf(step: ObservedChange, { sequences } = { sequences: false }): string | undefined {
    return firstTrace(step, this.viewOf, { sequences });
  }

  capture(step: ObservedChange): Capture {
    return toCapture(step, this.viewOf);
  }

  async compare(expected: Capture, step: ObservedChange): Promise<Mismatch[]> {
    const { plan } = await this.preview();
    const declared = Object.entries(this.app.started.services.app.triggers);
    const isFired = (key: string): boolean =>
      plan!.assumptions.some(({ dependency }) => `.${key}`.endsWith(dependency.replace('trigger:', '.')));
    const exempt = declared
      .flatMap(([key, { writes = [] }]) => (isFired(key) ? writes : []))
      .map((name) => name.replace(/^public\./, ''));
    return mismatches(expected, this.capture(step), exempt);
  }
}
