import type { Scope } from '../capture/scope.js';
import { StableValues } from '../capture/stable-values.js';
import { stale } from '../plan/explain.js';
import { isAtLeast } from '../plan/isolation.js';
import { Blocker } from '../plan/issue.js';
import type { Execution, Reply } from '../plan/plan.js';
import { PlanError, type Conflict } from '../plan/problem.js';
import { Redactor } from '../plan/redactor.js';
import { maskedValues } from '../plan/stand-ins.js';
import type { Connection } from '../postgres/connection.js';
import { sqlState } from '../postgres/errors.js';
import { beginHolding } from '../postgres/named-locks.js';
import { Observer } from '../postgres/observe/observer.js';
import { Session } from '../postgres/session.js';
import { beginExecution, commit, type IsolationLevel } from '../postgres/transaction.js';
import type { Executed } from '../store/outcomes.js';
import { paginate } from '../store/pages.js';
import type { Script, StoredPlan } from '../store/plans.js';
import { authorize } from './authorize.js';
import { Checklist } from './checklist.js';
import { agedInputs, changedVersions, movedSources } from './freshness.js';
import { firstPages } from './groups.js';
import { newId } from './ids.js';
import type { CallLedger } from './inline.js';
import type { Admission } from './operation.js';
import { Recording, type Recorded } from './recording.js';
import type { Services } from './services.js';
import { busy, divergence, judge } from './verdict.js';
import { locksBeforeSnapshot, staleIfBroken, takeLocks, verifyReads } from './verify-reads.js';

export interface Committed {
  readonly executed: Executed;
  readonly scope: Scope;
}

/** One try at a plan, in one transaction. If it throws, nothing was committed. */
export class Attempt {
  readonly checks = new Checklist();

  constructor(
    private readonly services: Services,
    private readonly stored: StoredPlan,
    private readonly script: Script,
    private readonly ledger: CallLedger,
    private readonly isRetry: boolean,
  ) {}

  async run(admission: Admission): Promise<Committed> {
    const { services, script } = this;
    // Sources are asked before the transaction opens, and judged once the caller is known to be allowed.
    const movedOutside = this.#verifiesReads ? await movedSources(services, admission, script.sources) : [];
    await this.ledger.declare();
    try {
      return await services.database.use((connection) => this.#transact(connection, admission, movedOutside));
    } catch (error) {
      throw error instanceof Blocker ? divergence(admission.operation, error) : error;
    }
  }

  async #transact(
    connection: Connection,
    admission: Admission,
    movedOutside: readonly Conflict[],
  ): Promise<Committed> {
    const { services, stored, script, checks } = this;
    const { operation } = admission;
    const recording = new Recording(services, connection, admission, script);
    const { run, journal } = recording;
    const observer = new Observer(run, journal);
    const redactor = new Redactor(maskedValues(script.capture), services.keyring.digest);

    await this.#begin(connection)
      .then(() => services.outcomes.claim(connection, stored.id))
      .catch((error: unknown) => {
        // A table lock that opens the transaction fails here if its table is gone.
        if (sqlState(error) === '42P01' && script.wantsSnapshot) staleIfBroken(error);
        throw error;
      });
    await recording.prepare();
    if (this.#takesLocks) await takeLocks(run, script);
    if (operation.options.authorize) await checks.run('authorization', () => authorize(recording, admission));
    await checks.run('policy', () => rejectIfAny(this.#policyConflicts()));
    await checks.run('inputs', async () => {
      rejectIfAny([...agedInputs(script, script.terms), ...movedOutside]);
      await verifyReads(
        run,
        script.reads.filter(({ selection }) => selection || this.#verifiesReads),
        redactor,
        operation.viewOf,
      );
    });
    const recorded = await recording.record(
      'execute',
      new Session(run, observer, journal, undefined, recording.baseSettings),
      new StableValues(script.stable),
      this.ledger.forAttempt(),
    );
    const reply = await checks.run('outcome', async () => {
      if (this.#verifiesReads) rejectIfAny(changedVersions(script.sources, recorded.scope.sources));
      const judged = judge(operation, script.capture, recorded, redactor);
      await observer.audit.finish();
      return judged;
    });
    const executed = this.#store(connection, recorded, reply);
    await commit(connection);
    return { executed, scope: recorded.scope };
  }

  get #verifiesReads(): boolean {
    return isAtLeast(this.script.terms, 'serializable');
  }

  get #takesLocks(): boolean {
    return this.script.reads.some(({ locks }) => locks);
  }

  /** A snapshot taken before a lock would defeat "lock, count, insert", so a handler that locks runs as it does directly. */
  get #level(): IsolationLevel {
    if (this.script.wantsSnapshot) return 'SERIALIZABLE';
    return this.#takesLocks ? 'READ COMMITTED' : this.#verifiesReads ? 'SERIALIZABLE' : 'REPEATABLE READ';
  }

  async #begin(connection: Connection): Promise<void> {
    const { limits, decisions } = this.services;
    const { terms, decisionId } = this.script;
    const options = { avoidScans: this.isRetry, tableLocks: locksBeforeSnapshot(this.script) };
    const begin = (): void => beginExecution(connection, this.#level, limits, options);
    if (terms.locks.length === 0) return begin();
    await this.checks.run('locks', async () => {
      if (!(await beginHolding(connection, terms.locks, begin, limits)))
        throw busy('Its locks stayed taken.');
      if (await decisions.isReservedByOthers(connection, terms.locks, decisionId))
        throw busy('Another decision has reserved one of its locks.');
    });
  }

  #policyConflicts(): Conflict[] {
    const [then, now] = [this.stored.plan.policy_version, this.services.policy.version];
    return then === now
      ? []
      : [
          {
            resource: 'policy',
            reason: 'changed',
            message: `The policy is now version ${now}, not ${then}.`,
          },
        ];
  }

  #store(connection: Connection, { capture, scope }: Recorded, result: Reply): Executed {
    const { outcomes, plans, outbox, keyring } = this.services;
    const { id, plan } = this.stored;
    const groups = firstPages(capture, new Redactor({}, keyring.digest), 'executed', plan.links!.self);
    const execution: Execution = {
      mode: 'execute',
      plan_id: id,
      execution_id: newId('exec'),
      replayed: false,
      result,
      ...groups,
    };
    const executed = { execution, attempt: this.checks.committed() };
    outcomes.complete(connection, executed);
    plans.addPages(connection, id, paginate(capture, 'executed').pages);
    outbox.enqueue(connection, id, scope.effects.calls);
    return executed;
  }
}

function rejectIfAny(conflicts: readonly Conflict[]): void {
  if (conflicts.length > 0) throw new PlanError(stale(conflicts));
}
