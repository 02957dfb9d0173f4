import type { InlineCalls } from '../capture/inline-calls.js';
import { Scope } from '../capture/scope.js';
import type { StableValues } from '../capture/stable-values.js';
import type { Capture } from '../plan/capture.js';
import { Blocker, Findings } from '../plan/issue.js';
import { Budget } from '../plan/limits.js';
import { netChanges } from '../plan/net-changes.js';
import { Catalog } from '../postgres/catalog/catalog.js';
import type { Connection } from '../postgres/connection.js';
import { Journal } from '../postgres/journal.js';
import type { Run } from '../postgres/run.js';
import type { Session } from '../postgres/session.js';
import type { Admission, Answer } from './operation.js';
import type { Services } from './services.js';

export interface Recorded {
  /** Undefined if the handler ran out of time. */
  readonly answer: Answer | undefined;
  readonly scope: Scope;
  readonly capture: Capture;
}

/** One run of a handler on one connection. Preview and execute differ only in the session that they give it. */
export class Recording {
  readonly run: Run;
  readonly journal: Journal;
  readonly #startedAt = Date.now();

  constructor(
    private readonly services: Services,
    connection: Connection,
    private readonly admission: Admission,
    footprint: readonly number[] = [],
  ) {
    const budget = new Budget(services.limits);
    const catalog = new Catalog(connection, services.catalog, admission.operation.name);
    this.run = {
      connection,
      catalog,
      budget,
      findings: new Findings(),
      triggers: services.triggers,
      footprint: new Set(footprint),
    };
    this.journal = new Journal(budget);
  }

  scope(mode: Scope['mode'], session: Session, stable: StableValues, inline: InlineCalls): Scope {
    const { dataSource, targets, allowHosts } = this.services;
    const targetName = (instance: object, method: string): string | undefined =>
      targets.nameOf(instance, method);
    return new Scope({
      mode,
      operation: this.admission.operation.name,
      dataSource,
      run: this.run,
      session,
      stable,
      allowHosts,
      inline,
      targetName,
    });
  }

  async record(
    mode: Scope['mode'],
    session: Session,
    stable: StableValues,
    inline: InlineCalls,
  ): Promise<Recorded> {
    const scope = this.scope(mode, session, stable, inline);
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
