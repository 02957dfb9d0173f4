import type { InlineCallLedger } from '../../outbox/inline-call-ledger.js';
import type { MemoryMeter } from '../../plan/capacity.js';
import type { Capture } from '../../plan/capture.js';
import { stale } from '../../plan/compare/explain.js';
import { isAtLeast } from '../../plan/isolation.js';
import { searchableText } from '../../plan/json.js';
import { firstPages } from '../../plan/paging/first-pages.js';
import type { Execution, Plan, Reply } from '../../plan/plan.js';
import { PlanError, type Conflict } from '../../plan/problem.js';
import { Redactor } from '../../plan/redact/redactor.js';
import { maskedValues } from '../../plan/unknowns/stand-ins.js';
import type { Database, ExecutedOutcome, ExecutionInputs, StoredPlan } from '../../postgres/index.js';
import type { Scope } from '../../scope/scope.js';
import { StableValues } from '../../scope/stable-values.js';
import { authorize } from '../authorize.js';
import { agedInputs, changedSources, changedVersions } from '../freshness.js';
import { newId } from '../ids.js';
import type { HeldRequest } from '../operation.js';
import type { Policy } from '../policy.js';
import { prepare, runHandler } from '../run-handler.js';
import type { Services } from '../services.js';
import { assertAsPlanned } from './as-planned.js';
import type { AttemptLog } from './attempt-log.js';

/** A plan that is ready, with what stays the same from one attempt at it to the next. */
export interface ReadyPlan {
  readonly stored: StoredPlan;
  /** Without the rows that are stored as pages. */
  readonly inputs: ExecutionInputs;
  readonly ledger: InlineCallLedger;
  /** The attempt that has sent its COMMIT, until its fate is known. An answer can be lost with the connection. */
  inDoubt?: Committed | undefined;
}

export interface Committed {
  readonly executed: ExecutedOutcome;
  readonly scope: Scope;
}

/** One try at a plan, in one transaction. If it throws, nothing was committed. */
export async function attempt(
  services: Services,
  ready: ReadyPlan,
  held: HeldRequest,
  log: AttemptLog,
  meter: MemoryMeter,
): Promise<Committed> {
  const { app, database, policy } = services;
  const [{ stored, ledger }, { operation }] = [ready, held];
  const inputs = {
    ...ready.inputs,
    capture: await database.loadPages(stored.id, ready.inputs.capture, meter),
  };
  const redactor = new Redactor(maskedValues(inputs.capture), database.digest);
  const verifiesAll = isAtLeast(inputs.isolation, 'serializable');
  const reads = inputs.reads.filter(({ selection }) => selection || verifiesAll);
  // Sources are read before the transaction opens, but a change is reported only after `authorize` has passed.
  const changed = verifiesAll ? await changedSources(services, held, inputs.sources) : [];
  await ledger.declare();

  const planned = { planId: stored.id, inputs: ready.inputs, isRetry: log.isRetry };
  return database.execute(
    operation,
    planned,
    async (transaction) => {
      const run = { app, held, transaction };
      if (inputs.isolation.locks.length > 0) await log.check('locks', () => transaction.holdNamedLocks());
      // Only a plan with made-up values needs to know what the execution reads.
      if (!inputs.capture.madeUp?.length) transaction.provenance.stop();
      transaction.provenance.noteText('known', () => searchableText([held.input, held.given?.()]));
      await transaction.claim();
      await ready.inDoubt?.scope.discard();
      ready.inDoubt = undefined;
      await prepare(run);
      await transaction.takeHandlerLocks(inputs.capture);
      if (operation.options.authorize) await log.check('authorization', () => authorize(run));
      await log.check('policy', () => rejectIfAny(policyConflicts(stored.plan, policy)));
      await log.check('inputs', async () => {
        rejectIfAny([...agedInputs(inputs, inputs.isolation), ...changed]);
        await transaction.verifyReads(reads, redactor);
      });
      const [stable, inline] = [new StableValues(inputs.stable), ledger.forAttempt()];
      const result = await runHandler(run, { mode: 'execute', format: inputs.format, stable, inline });
      const { scope } = result;
      const { reply, capture } = await log
        .check('outcome', async () => {
          if (verifiesAll) rejectIfAny(changedVersions(inputs.sources, scope.sources));
          const asPlanned = await assertAsPlanned(operation, inputs.capture, result, redactor);
          await transaction.audit();
          return asPlanned;
        })
        .catch(async (error: unknown) => {
          await scope.discard();
          throw error;
        });
      const executed = { execution: executionOf(stored, capture, reply, database), attempt: log.committed() };
      ready.inDoubt = { executed, scope };
      await transaction.commit(executed, capture, scope.effects.calls);
      return ready.inDoubt;
    },
    meter,
  );
}

function executionOf(
  { id, plan }: StoredPlan,
  capture: Capture,
  result: Reply,
  { digest }: Database,
): Execution {
  const groups = firstPages(
    capture,
    new Redactor(capture.standIns, digest, 'executed'),
    'executed',
    plan.links!.self,
  );
  return { mode: 'execute', plan_id: id, execution_id: newId('exec'), replayed: false, result, ...groups };
}

function policyConflicts({ policy_version: then }: Plan, { version: now }: Policy): Conflict[] {
  const message = `The policy is now version ${now}, not ${then}.`;
  return then === now ? [] : [{ resource: 'policy', reason: 'changed', message }];
}

function rejectIfAny(conflicts: readonly Conflict[]): void {
  if (conflicts.length > 0) throw new PlanError(stale(conflicts));
}
