import type { ChangeSet } from '../../plan/capture.js';
import type { Findings } from '../../plan/issue.js';
import type { Budget } from '../../plan/limits.js';
import { netChanges } from '../../plan/net-changes.js';
import { paced } from '../../plan/pacing.js';
import type { Redactor } from '../../plan/redact/redactor.js';
import type { ViewOf } from '../../plan/table.js';
import { ClockTimes } from '../../plan/unknowns/clock-times.js';
import type { Provenance } from '../../plan/unknowns/provenance.js';
import { Predictor } from '../predict/predictor.js';
import type { ReadLog } from '../reads/read-log.js';
import { verifyReads } from '../reads/verify-reads.js';
import { Journal } from '../session/journal.js';
import type { Run, StatementRunner } from '../session/run.js';
import { Session } from '../session/session.js';
import type { SettingValues } from '../session/settings.js';
import { SharedSession } from '../session/shared-session.js';
import type { RecordedReads } from '../store/execution-inputs.js';

/** The real transaction that one run of a handler takes place in. The app's code reaches it through sessions. */
export abstract class RunTransaction {
  readonly startedAt = Date.now();
  readonly times = new ClockTimes(this.startedAt);
  readonly provenance: Provenance;
  readonly findings: Findings;
  readonly budget: Budget;
  protected readonly journal: Journal;
  /** The settings that every later session starts with. */
  protected baseSettings: SettingValues = {};

  constructor(
    protected readonly run: Run,
    protected readonly viewOf: ViewOf,
  ) {
    this.provenance = run.provenance;
    this.findings = run.findings;
    this.budget = run.budget;
    this.journal = new Journal(run.budget);
  }

  /** The session for the handler itself, whose writes are the plan's. */
  abstract handlerSession(): SharedSession;

  /** A session for code that is no part of the plan. Its writes are only predicted, and then dropped. */
  scratchSession(): SharedSession {
    const journal = new Journal(this.budget);
    return this.session(new Predictor(this.run, journal), journal);
  }

  /** Makes what a session has set, such as a tenant's schema, last for the rest of the transaction. */
  keepSettingsOf(session: SharedSession): void {
    this.baseSettings = session.assignedSettings;
  }

  get writeCount(): number {
    return this.journal.writes.length;
  }

  /** The net effect of the handler's writes so far, or of those between two values of `writeCount`. */
  changes(viewOf = this.viewOf, from?: number, to?: number): Promise<ChangeSet[]> {
    return paced(netChanges(this.journal.writes.slice(from, to), viewOf, this.run.declaredChanges));
  }

  /** For what the handler has read from anywhere but this transaction. Its times and tokens are exact. */
  noteKnown(makeText: () => string): void {
    this.times.noteKnown(makeText);
    this.provenance.noteText('known', makeText);
  }

  /** The channel of each notification that the database sends on commit, or null where a row's value may be in its name. */
  notifications(): (string | null)[] {
    // PostgreSQL sends equal notifications of one transaction only once.
    const distinct = new Map(
      this.journal.notifications.map((sent) => [JSON.stringify([sent.channel, sent.payload]), sent]),
    );
    return Array.from(distinct.values(), ({ channel, isNamed }) => (isNamed ? channel : null));
  }

  /** Lets go of the rows, once the work is done. A timer or a promise of the app's may keep the run itself for long. */
  forgetRows(): void {
    this.journal.writes.length = 0;
    this.provenance.stop();
  }

  /** Throws `plan_stale` unless every read still gives what it gave. */
  verifyReads(reads: RecordedReads['reads'], redactor: Redactor, viewOf = this.viewOf): Promise<void> {
    return verifyReads(this.run, reads, redactor, viewOf);
  }

  protected session(runner: StatementRunner, journal = this.journal, reads?: ReadLog): SharedSession {
    return new SharedSession(new Session(this.run, runner, journal, reads, this.baseSettings));
  }
}
