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
  /** How often the reasoning may be called in all. Default 3. */
  readonly attempts?: number;
}

/** One decision, as the reasoning sees it. A plan that it previews is held to all that it has read. */
export interface OpenDecision extends Pick<Decision, 'decision_id'> {
  /** Counts from 1. */
  readonly attempt: number;
  /** What ended the attempt before this one. */
  readonly conflicts: readonly Conflict[];
  readonly read: <Body = unknown>(path: string, options?: ReadOptions) => Promise<Body>;
  readonly preview: (method: string, path: string, options?: PreviewOptions) => Promise<Plan>;
}

/** Reads, thinks, previews and perhaps executes. It must start from nothing each time it is called. */
export type Reasoning<Result> = (decision: OpenDecision) => Result | Promise<Result>;
