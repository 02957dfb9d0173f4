export { outsideScope } from './scope/context.js';
export type { PlanEventListener, PlanEventMap } from './lifecycle/events.js';
export type { Shown } from './adapters/typeorm/table-views.js';
export type { CallerId } from './lifecycle/caller.js';
export type { Manifest, ManifestRead } from './lifecycle/stored-plans/manifest.js';
export type { PlannableOptions } from './lifecycle/operation.js';
export type { DeliveredGroup } from './lifecycle/stored-plans/listings.js';
export type { RetentionOptions } from './lifecycle/stored-plans/sweeper.js';
export type { Policy } from './lifecycle/policy.js';
export { DeadLetters } from './nest/providers/dead-letters.js';
export { Effect, type EffectOptions, type InlineOptions } from './nest/decorators/effect.js';
export { PlannableModule, type PlannableModuleAsyncOptions } from './nest/module.js';
export type { AuthenticatedRequest, PlannableModuleOptions } from './nest/options.js';
export { PlanContext, type BlockInput } from './nest/providers/plan-context.js';
export { PlanEvents } from './nest/providers/plan-events.js';
export { Source, type SourceOptions } from './nest/decorators/source.js';
export { Plannable } from './nest/decorators/plannable.js';
export { Planner, type CallerOptions } from './nest/providers/planner.js';
export type { ProviderEffect } from './nest/effects/provider-effects.js';
export type { DeliveryOptions } from './outbox/delivery-options.js';
export type { Assumption, Issue, IssueInput, Severity } from './plan/issue.js';
export { when, type ApprovalRule } from './plan/approval-rules.js';
export type { Isolation, OperationInput } from './plan/isolation.js';
export type { Json } from './plan/json.js';
export type { CapacityOptions } from './plan/capacity.js';
export type { Limits } from './plan/limits.js';
export type {
  Action,
  Approval,
  Attempt,
  PlanListing,
  CheckName,
  Decision,
  Cause,
  ChangedRow,
  ChangeGroup,
  EffectGroup,
  EffectKind,
  Execution,
  IsolationClass,
  Plan,
  PlanStatus,
  Reply,
  Revision,
  Value,
  Values,
} from './plan/plan.js';
export { PlanError, type Conflict, type Problem, type ProblemCode } from './plan/problem.js';
export type { Quota } from './plan/quota.js';
export { renderPlan, type RenderOptions } from './plan/render/render.js';
export {
  migrationSql,
  type DeadLetter,
  type DeliveryState,
  type TriggerDeclaration,
} from './postgres/index.js';
