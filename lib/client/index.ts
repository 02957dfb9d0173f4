export type { Assumption, Issue } from '../plan/issue.js';
export type {
  ChangedRow,
  ChangeGroup,
  EffectGroup,
  Execution,
  Plan,
  PlanStatus,
  Value,
} from '../plan/plan.js';
export { PlanError, type Conflict, type Problem, type ProblemCode } from '../plan/problem.js';
export { renderPlan, type RenderOptions } from '../plan/render/render.js';
export { ClientError, type ClientErrorCode } from './client-error.js';
export { PlanClient, type PlanClientOptions, type WaitOptions } from './plan-client.js';
export type { DecideOptions, OpenDecision, PreviewOptions, ReadOptions, Reasoning } from './reasoning.js';
export type { CallOptions } from './transport.js';
