import type { Decision, Plan } from '../plan/plan.js';
import type { Conflict } from '../plan/problem.js';
import type { QueryParameters } from './base-url.js';
import type { CallOptions, HeaderValues } from './transport.js';

export interface ReadOptions extends CallOptions {
  readonly query?: QueryParameters;
  readonly headers?: HeaderValues;
}

export interface PreviewOptions extends ReadOptions {
  /** Sent as JSON. */
  readonly body?: unknown;
  /** Give your own to get the same plan after a restart. By default each call has a new one. */
  readonly idempotencyKey?: string;
}

export interface DecideOptions extends CallOptions {
  readonly isolation?:
    'serializable' | 'snapshot' | 'coordinated' | Readonly<{ class: 'bounded-staleness'; maxAge: number }>;
  readonly reserve?: readonly string[];
  readonly lease?: number;
  /** How many times the callback may be called in all. Default 3. */
  readonly attempts?: number;
}

/** One decision, as the callback of `decide` sees it. A plan previewed in it is stale once any of its reads changes. */
export interface OpenDecision extends Pick<Decision, 'decision_id'> {
  /** Counts from 1. */
  readonly attempt: number;
  /** What ended the attempt before this one. */
  readonly conflicts: readonly Conflict[];
  readonly read: <Body = unknown>(path: string, options?: ReadOptions) => Promise<Body>;
  readonly preview: (method: string, path: string, options?: PreviewOptions) => Promise<Plan>;
}

/** The callback of `decide`, which reads, previews and perhaps executes. Each call must start afresh. */
export type Reasoning<Result> = (decision: OpenDecision) => Result | Promise<Result>;
