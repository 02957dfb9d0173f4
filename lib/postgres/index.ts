// The one door to the database. Only the driver's own adapters may import anything else from this folder.
export { Database } from './database.js';
export { changedSequences, changedTables, Dumper, type Dump, type DumpedTable } from './harness/dump.js';
export { tamper } from './harness/tamper.js';
export type { LiveRead } from './reads/live-reads.js';
export type { SharedSession } from './session/shared-session.js';
export type { TriggerDeclaration, TriggerDeclarations } from './session/triggers.js';
export type { StoredDecision } from './store/decisions.js';
export type { EffectRoute } from './store/effect-route.js';
export { FORMAT, type ExecutionInputs, type RecordedReads } from './store/execution-inputs.js';
export type { Compensation } from './store/intents.js';
export { migrationSql } from './store/migrations.js';
export {
  idempotencyKeyOf,
  type DeadLetter,
  type DeliveryState,
  type Lease,
  type Outbox,
  type QueuedEffect,
  type TryResult,
  type UnorderedRange,
  type WaitingEffects,
} from './store/outbox.js';
export { AlreadyDecided, type ExecutedOutcome } from './store/outcomes.js';
export type { StoredPlan } from './store/plans.js';
export { withoutLiterals } from './syntax/statement.js';
export type { ExecutionTransaction } from './transactions/execution.js';
export type { PreviewTransaction } from './transactions/preview.js';
export type { RunTransaction } from './transactions/run-transaction.js';
export { isTimeout, isTransient } from './wire/errors.js';
