import { callsAny } from '../catalog/volatility.js';
import type { Journal } from '../session/journal.js';
import type { CheckedStatement, NestedStatement, ReadResult, Run, StatementRunner } from '../session/run.js';
import { DeferredChecks } from './constraints/deferred-checks.js';
import { callFunction } from './functions/invoke.js';
import { Overlay } from './overlay.js';
import { checkpoint, type Engine, type Prediction } from './prediction.js';
import { recoverable } from './rewrite/recoverable.js';
import { LikelyIds } from './sequences/likely-ids.js';
import { ProvisionalIds } from './sequences/provisional.js';
import { predictRead, predictWrite, type PredictedWrite } from './statements.js';
import { runDeferred } from './triggers/after-row.js';
import { UseDeclaration } from './triggers/declared.js';
import { TriggerSettings } from './triggers/trigger-settings.js';
import { isIndirect, mayWriteMore } from './writes/hidden-writes.js';

const ENGINE: Engine = { read: predictRead, write: predictWrite, call: callFunction };

/** What an execution keeps from one statement's prediction to the next. */
export type SharedState = Pick<Prediction, 'deferred' | 'declared' | 'triggerSettings'>;

export function newSharedState(): SharedState {
  return { deferred: new DeferredChecks(), declared: new Map(), triggerSettings: new TriggerSettings() };
}

/**
 * Answers statements as PostgreSQL would, using only `SELECT`. The server evaluates every expression, and the rows
 * that would be written are kept in an overlay.
 */
export class Predictor implements StatementRunner {
  /** An execution of these statements would rely on the server's row counters. */
  needsCounters = false;
  readonly prediction: Prediction;

  /** Given an execution's state, it checks no constraint, since each statement is about to run for real. */
  constructor(run: Run, journal: Journal, ofExecution?: SharedState) {
    const provisional = new ProvisionalIds();
    this.prediction = {
      ...run,
      ...(ofExecution ?? newSharedState()),
      journal,
      checksConstraints: !ofExecution,
      overlay: new Overlay(),
      provisional,
      likely: new LikelyIds(provisional, run.connection),
      takenRows: [],
      nested: [],
      overlaps: new Map(),
      origin: { cause: { type: 'direct' }, query: '', triggerDepth: 0, depth: 0, settings: {} },
      engine: ENGINE,
    };
  }

  get provisionalValues(): ReadonlySet<string> {
    return this.prediction.provisional.values;
  }

  read(call: CheckedStatement): Promise<ReadResult> {
    this.needsCounters ||= callsAny(this.prediction.catalog, call.parts, 'user volatile');
    return this.#predict(call.statement.text, (prediction) => predictRead(prediction, call));
  }

  async write(call: CheckedStatement): Promise<PredictedWrite> {
    const result = await this.#predict(call.statement.text, (prediction) => predictWrite(prediction, call));
    const { catalog } = this.prediction;
    this.needsCounters ||=
      isIndirect(catalog, call.statement) || mayWriteMore(catalog, result.stored[0]!.table, call);
    return { ...result, takenRows: this.prediction.takenRows.splice(0) };
  }

  takeNested(): NestedStatement[] {
    return this.prediction.nested.splice(0);
  }

  /** A preview takes no lock. The request is recorded, and execution takes it. */
  lockTables(): Promise<void> {
    return Promise.resolve();
  }

  async setConstraints(
    { statement }: CheckedStatement,
    names: readonly string[],
    deferred: boolean,
  ): Promise<void> {
    await this.prediction.connection.query(statement.text);
    await this.retime(statement.text, names, deferred);
  }

  async checkDeferred(): Promise<void> {
    if (this.prediction.deferred.waiting.length > 0) await this.retime('COMMIT', [], false);
    this.prediction.deferred.reset();
    this.prediction.triggerSettings.restore(this.prediction.connection);
  }

  /** Changes when constraints are checked, and runs the checks and triggers that are then due. */
  retime(query: string, names: readonly string[], deferred: boolean): Promise<void> {
    return this.#predict(query, (prediction) =>
      runDeferred(prediction, prediction.deferred.set(names, deferred)),
    );
  }

  checkpoint(): () => void {
    const undos = [this.prediction.overlay.checkpoint(), this.prediction.deferred.checkpoint()];
    return () => undos.forEach((undo) => undo());
  }

  /** Predicts one of the app's statements, and starts again whenever a trigger's declaration must stand in for it. */
  async #predict<T>(query: string, work: (prediction: Prediction) => Promise<T>): Promise<T> {
    const prediction = { ...this.prediction, origin: { ...this.prediction.origin, query } };
    if (Object.keys(prediction.triggers).length === 0) return work(prediction);
    for (const undo = checkpoint(prediction); ; undo()) {
      try {
        return await recoverable(prediction.connection, () => work(prediction));
      } catch (error) {
        if (!(error instanceof UseDeclaration)) throw error;
      }
    }
  }
}
