import { Inject, Injectable } from '@nestjs/common';
import { approve } from '../../lifecycle/approval/approval.js';
import { identifyCaller, type CallerId } from '../../lifecycle/caller.js';
import { execute } from '../../lifecycle/execute/execute.js';
import { preview } from '../../lifecycle/preview/preview.js';
import type { Services } from '../../lifecycle/services.js';
import { pageOfChanges, pageOfEffects, type DeliveredGroup } from '../../lifecycle/stored-plans/listings.js';
import { currentPlan, findPlan, revoke } from '../../lifecycle/stored-plans/status.js';
import { Blocker } from '../../plan/issue.js';
import { assertShallowBody } from '../../plan/nesting.js';
import { encode } from '../../plan/plain-data.js';
import type { ChangeGroup, Execution, Plan } from '../../plan/plan.js';
import { SharedClass } from '../../plan/shared-class.js';
import type { StoredPlan } from '../../postgres/index.js';
import { currentScope } from '../../scope/context.js';
import { Runtime, type Started } from '../runtime.js';
import { holdCall } from './method-call.js';

export interface CallerOptions {
  /** Who is asking. Only the caller who made a plan can see or execute it. */
  readonly caller: CallerId;
}

/** Previews and executes `@Plannable` provider methods, with no HTTP. A refusal is thrown as a `PlanError`. */
@Injectable()
@SharedClass('Planner')
export class Planner {
  constructor(@Inject(Runtime) private readonly runtime: Runtime) {}

  async preview(operation: string, args: readonly unknown[], options: CallerOptions): Promise<Plan> {
    const { services, operations } = await this.#started();
    if (!Array.isArray(args))
      throw new TypeError("Planner.preview takes the method's arguments as an array.");
    for (const argument of args) assertShallowBody(argument, services.limits);
    const input = encode(args);
    const held = holdCall(operations, operation, input, options?.caller);
    return preview(services, held, { input, text: JSON.stringify(input) });
  }

  /** The method's return value is in `result.body`, as JSON. */
  async execute<Body = unknown>(planId: string, options: CallerOptions): Promise<Execution<Body>> {
    const { services, operations } = await this.#started();
    const caller = identifyCaller(options?.caller);
    const execution = await execute(services, planId, caller, (operation, args) =>
      Promise.resolve(holdCall(operations, operation, args, options.caller)),
    );
    return execution as Execution<Body>;
  }

  get(planId: string, options: CallerOptions): Promise<Plan> {
    return this.#withPlan(planId, options, (_services, stored) => currentPlan(stored));
  }

  revoke(planId: string, options: CallerOptions): Promise<Plan> {
    return this.#withPlan(planId, options, (services, stored) => revoke(services, stored, stored.caller));
  }

  /** There is no request to ask `canApprove` about, so check the approver first. The plan's own caller is refused. */
  async approve(planId: string, options: CallerOptions): Promise<Plan> {
    const { services } = await this.#started();
    const approver = identifyCaller(options?.caller);
    return approve(services, await findPlan(services.database, planId, approver, () => true), approver);
  }

  /** The page of a group of changes that its `next` points to. */
  changes(planId: string, next: string, options: CallerOptions): Promise<ChangeGroup> {
    return this.#withPlan(planId, options, (services, stored) =>
      pageOfChanges(services.database, stored, next),
    );
  }

  /** The page of a group of effects that its `next` points to. */
  effects(planId: string, next: string, options: CallerOptions): Promise<DeliveredGroup> {
    return this.#withPlan(planId, options, (services, stored) =>
      pageOfEffects(services.database, stored, next),
    );
  }

  async #withPlan<T>(
    planId: string,
    options: CallerOptions,
    use: (services: Services, stored: StoredPlan) => T | Promise<T>,
  ): Promise<T> {
    const { services } = await this.#started();
    return use(services, await findPlan(services.database, planId, identifyCaller(options?.caller)));
  }

  #started(): Promise<Started> {
    const scope = currentScope();
    if (!scope) return this.runtime.start();
    const message = 'Planner was used inside a plannable handler.';
    const repair = 'Call the other method directly, and it becomes part of this plan.';
    throw scope.findings.refuse(new Blocker('nested_plan', message, repair));
  }
}
