import type { InlineCalls } from '../capture/inline-calls.js';
import { Scope } from '../capture/scope.js';
import { StableValues } from '../capture/stable-values.js';
import type { Capture } from '../plan/capture.js';
import { ClockTimes } from '../plan/clock-times.js';
import { Blocker, Findings } from '../plan/issue.js';
import { Budget } from '../plan/limits.js';
import { netChanges } from '../plan/net-changes.js';
import { Catalog } from '../postgres/catalog/catalog.js';
import type { Connection } from '../postgres/connection.js';
import { Journal } from '../postgres/journal.js';
import { Predictor } from '../postgres/predict/predictor.js';
import type { Run } from '../postgres/run.js';
import { Session } from '../postgres/session.js';
import type { SettingValues } from '../postgres/settings.js';
import { FORMAT, type Script } from '../store/plans.js';
import { PreviewedCalls } from './inline.js';
import type { Admission, Answer } from './operation.js';
import type { Services } from './services.js';

export interface Recorded {
  /** Undefined if the handler ran out of time. */
  readonly answer: Answer | undefined;
  readonly scope: Scope;
  readonly capture: Capture;
}

export function newRun(
  { limits, catalog, triggers }: Services,
  connection: Connection,
  operation: string,
  footprint: readonly number[] = [],
): Run {
  return {
    connection,
    catalog: new Catalog(connection, catalog, operation),
    budget: new Budget(limits),
    findings: new Findings(),
    triggers,
    footprint: new Set(footprint),
  };
}

/** One run of a handler on one connection. Preview and execute differ only in the session that they give it. */
export class Recording {
  readonly run: Run;
  readonly journal: Journal;
  /** What `prepare` has set, which every statement of the run then has. */
  baseSettings: SettingValues = {};
  readonly #startedAt = Date.now();
  readonly times = new ClockTimes(this.#startedAt);

  constructor(
    private readonly services: Services,
    connection: Connection,
    private readonly admission: Admission,
    private readonly planned?: Script,
    private readonly onReplica = false,
  ) {
    this.run = newRun(services, connection, admission.operation.name, planned?.footprint);
    this.journal = new Journal(this.run.budget);
  }

  #scope(mode: Scope['mode'], session: Session, stable: StableValues, inline: InlineCalls): Scope {
    const { dataSource, targets, allowHosts } = this.services;
    return new Scope({
      mode,
      operation: this.admission.operation.name,
      dataSource,
      run: this.run,
      primary: this.onReplica ? this.services.database : undefined,
      session,
      stable,
      times: this.times,
      allowHosts,
      inline,
      targets,
      request: this.admission.request,
      format: this.planned ? (this.planned.format ?? 1) : FORMAT,
    });
  }

  /** Runs code that is no part of the plan, such as `authorize`. Its writes and effects are dropped, and reported. */
  async dryRun<T>(
    work: () => Promise<T> | T,
  ): Promise<{ result: T; wrote: boolean; settings: SettingValues }> {
    const { run } = this;
    const journal = new Journal(run.budget);
    const session = new Session(run, new Predictor(run, journal), journal, undefined, this.baseSettings);
    const scope = this.#scope('preview', session, new StableValues(), new PreviewedCalls(run.findings));
    const result = await scope
      .supervise(() => scope.enter(async () => work()))
      .catch((error: unknown) => {
        throw session.fatalError ?? error;
      });
    return {
      result,
      wrote: journal.rows > 0 || scope.effects.sets.length > 0,
      settings: session.settings.assigned,
    };
  }

  /** Runs the module's `prepare`, for a request that came over HTTP. Whatever it sets lasts for the whole run. */
  async prepare(): Promise<void> {
    const { prepare, dataSource } = this.services;
    const { request } = this.admission;
    if (!prepare || !request) return;
    const { wrote, settings } = await this.dryRun(() =>
      dataSource.transaction(async (manager) => prepare(manager, request)),
    );
    this.baseSettings = settings;
    if (wrote) {
      this.run.findings.refuse(
        new Blocker(
          'unsupported_statement',
          "PlannableModule's prepare writes.",
          'Let it only read and change settings.',
        ),
      );
    }
  }

  async record(
    mode: Scope['mode'],
    session: Session,
    stable: StableValues,
    inline: InlineCalls,
  ): Promise<Recorded> {
    const scope = this.#scope(mode, session, stable, inline);
    const answer = await scope.supervise(() => this.admission.run(scope)).catch(unlessBlocker);
    if (session.fatalError) throw session.fatalError;
    const capture: Capture = {
      changes: netChanges(this.journal.writes, this.admission.operation.viewOf),
      effects: scope.effects.sets,
      inlineCalls: inline.calls,
      traces: session.traces,
      standIns: {},
      startedAt: this.#startedAt,
      endedAt: Date.now(),
    };
    return { answer, scope, capture };
  }
}

function unlessBlocker(error: unknown): undefined {
  if (!(error instanceof Blocker)) throw error;
}
