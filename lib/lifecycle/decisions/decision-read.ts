import { tableViews } from '../../adapters/typeorm/table-views.js';
import { Blocker } from '../../plan/issue.js';
import { Redactor } from '../../plan/redact/redactor.js';
import type { LiveRead, RecordedReads, StoredDecision } from '../../postgres/index.js';
import type { ReadRecorder } from '../../scope/read-recorder.js';
import type { Services } from '../services.js';
import { abortDecision } from './decisions.js';

/** Moves what a request has read so far into its decision, or aborts that if a read could not be checked later. */
export async function saveDecisionReads(
  services: Services,
  decision: StoredDecision,
  recorder: ReadRecorder,
): Promise<void> {
  const live = recorder.reads.splice(0);
  const sources = recorder.sources.splice(0);
  const unrecorded = recorder.unrecorded.splice(0);
  const reads = await digestReads(services, live).catch((error: unknown) => {
    if (!(error instanceof Blocker)) throw error;
    unrecorded.push(error.message);
    return [];
  });
  if (unrecorded.length === 0) return services.database.decisions.addInputs(decision.id, { reads, sources });
  const message = `A request's reads could not be recorded. ${unrecorded[0]}`;
  await abortDecision(services, decision, [{ resource: decision.id, reason: 'differs', message }]);
}

async function digestReads(
  { app, database }: Services,
  live: readonly LiveRead[],
): Promise<RecordedReads['reads']> {
  if (live.length === 0) return [];
  const subject = { name: 'decision', viewOf: tableViews(app.dataSource, {}) };
  return database.preview(subject, 0, (transaction) =>
    transaction.recordLiveReads(live, new Redactor({}, database.digest)),
  );
}
