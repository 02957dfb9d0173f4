export { outsideScope } from './capture/context.js';
export type { PlanEventListener, PlanEventMap } from './capture/events.js';
export type { Shown } from './capture/table-views.js';
export type { CallerId } from './lifecycle/caller.js';
export type { Manifest, ManifestRead } from './lifecycle/manifest.js';
export type { PlannableOptions } from './lifecycle/operation.js';
export type { DeliveredGroup } from './lifecycle/paging.js';
export type { RetentionOptions } from './lifecycle/sweeper.js';
export type { Policy } from './lifecycle/terms.js';
export { DeadLetters } from './nest/dead-letters.js';
export { Effect, type EffectOptions, type InlineOptions } from './nest/effect.js';
export { PlannableModule, type PlannableModuleAsyncOptions } from './nest/module.js';
export type { AuthenticatedRequest, PlannableModuleOptions } from './nest/options.js';
export { PlanContext, type BlockInput } from './nest/plan-context.js';
export { PlanEvents } from './nest/plan-events.js';
export { Source, type SourceOptions } from './nest/source.js';
export { Plannable } from './nest/plannable.js';
export { Planner, type CallerOptions } from './nest/planner.js';
export type { ProviderEffect } from './nest/provider-effects.js';
export type { DeliveryOptions } from './outbox/courier.js';
export type { DeadLetter, DeliveryState } from './outbox/outbox.js';
export type { Assumption, Issue, IssueInput, Severity } from './plan/issue.js';
export { when, type ApprovalRule } from './plan/approval-rules.js';
export type { Isolation, OperationInput } from './plan/isolation.js';
export type { Json } from './plan/json.js';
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
export { renderPlan, type RenderOptions } from './plan/render.js';
export type { TriggerDeclaration } from './postgres/triggers.js';
export { migrationSql } from './store/migrations.js';
