import type { Assumption, Issue } from './issue.js';
import type { Json } from './json.js';
import type { Conflict } from './problem.js';

/**
 * JSON that loses nothing, or a marker: `{ $unknown }` for what only execution decides, `{ $hidden }` for
 * what the operation does not show, and `{ $json }` for a document that JavaScript would misread.
 */
export type Value = Json;

export type Values = Readonly<Record<string, Value>>;

export type Action = 'insert' | 'update' | 'delete';

/** `from` is the table whose change set off the foreign key or the trigger. */
export type Cause = Readonly<
  { type: 'direct' } | { type: 'cascade'; from: string } | { type: 'trigger'; name: string; from: string }
>;

export interface ChangedRow {
  readonly key: Values;
  /** The version column, else a keyed digest of the row. Null for an insert. */
  readonly revision: string | null;
  readonly before: Values | null;
  readonly after: Values | null;
}

/** The rows of one table that change in the same way, for the same reason. */
export interface ChangeGroup {
  readonly table: string;
  readonly action: Action;
  readonly soft_delete?: true;
  readonly cause: Cause;
  readonly count: number;
  readonly columns: readonly string[];
  readonly rows: readonly ChangedRow[];
  readonly next: string | null;
}

export type EffectKind = 'deferred' | 'inline' | 'derived';

export interface EffectGroup {
  readonly type: string;
  readonly kind: EffectKind;
  readonly cause: string | null;
  readonly irreversible: boolean;
  readonly count: number;
  readonly items: readonly Value[];
  readonly next: string | null;
}

export interface Revision {
  readonly resource: string;
  readonly revision: string;
}

export type PlanStatus =
  'ready' | 'blocked' | 'awaiting_approval' | 'executed' | 'stale' | 'expired' | 'revoked' | 'failed';

export type IsolationClass = 'bounded-staleness' | 'snapshot' | 'serializable' | 'coordinated';

/** What a request would do. A blocked plan is not stored, so it has no id, expiry or links. */
export interface Plan {
  readonly mode: 'preview';
  readonly plan_id: string | null;
  readonly operation: string;
  readonly status: PlanStatus;
  readonly executable: boolean;
  readonly expires_at: string | null;
  readonly request_digest: string;
  readonly summary: string;
  readonly changes: readonly ChangeGroup[];
  readonly effects: readonly EffectGroup[];
  readonly validation: readonly Issue[];
  readonly assumptions: readonly Assumption[];
  readonly isolation: IsolationClass;
  readonly policy_version: string;
  readonly read_revisions: readonly Revision[];
  readonly approval: Readonly<{ required: boolean; reasons: readonly string[] } & Partial<Approval>>;
  /** A public route's plan has no manifest. */
  readonly links: Readonly<{ self: string; execute: string; manifest?: string }> | null;
}

export interface Approval {
  readonly approved_by: string;
  readonly approved_at: string;
}

/** Plans that wait for an approver. */
export interface PlanListing {
  readonly plans: readonly Pick<
    Plan,
    'plan_id' | 'operation' | 'status' | 'summary' | 'expires_at' | 'approval' | 'links'
  >[];
  readonly next: string | null;
}

/** What a handler answered. */
export interface Reply<Body = unknown> {
  readonly status: number;
  readonly headers: Readonly<Record<string, string | readonly string[]>>;
  readonly body: Body;
}

/** What a plan did, with the real values in place of its unknowns. */
export interface Execution<Body = unknown> {
  readonly mode: 'execute';
  readonly plan_id: string;
  readonly execution_id: string;
  readonly replayed: boolean;
  readonly result: Reply<Body>;
  readonly changes: readonly ChangeGroup[];
  readonly effects: readonly EffectGroup[];
}

export type CheckName = 'guards' | 'locks' | 'authorization' | 'policy' | 'inputs' | 'outcome';

/** One try at executing a plan. */
export interface Attempt {
  readonly at: string;
  /** In order, as far as it got. */
  readonly checks: readonly Readonly<{ check: CheckName; passed: boolean }>[];
  /** `committed`, `retried`, `refused` by the app, or the code of a problem. */
  readonly outcome: string;
  readonly conflicts: readonly Conflict[];
}

/** A set of reads, made over several requests, that must still hold when a plan based on them is executed. */
export interface Decision {
  readonly decision_id: string;
  readonly status: 'open' | 'aborted' | 'expired';
  readonly isolation: IsolationClass;
  readonly max_age: number | null;
  readonly reserved: readonly string[];
  readonly lease_expires_at: string | null;
  readonly expires_at: string;
  readonly read_count: number;
  readonly read_revisions: readonly Revision[];
  readonly conflicts: readonly Conflict[];
  readonly covers: string;
}
