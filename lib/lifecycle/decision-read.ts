import type { ReadRecorder } from '../capture/read-recorder.js';
import { tableViews } from '../capture/table-views.js';
import { ClockTimes } from '../plan/clock-times.js';
import { Blocker } from '../plan/issue.js';
import { Redactor } from '../plan/redactor.js';
import { logLiveReads, type LiveRead } from '../postgres/live-reads.js';
import { ReadLog } from '../postgres/reads.js';
import { beginPreview } from '../postgres/transaction.js';
import type { StoredDecision } from '../store/decisions.js';
import type { Inputs } from '../store/plans.js';
import { abortDecision } from './decisions.js';
import { newRun } from './recording.js';
import type { Services } from './services.js';

/** Moves what a request has read so far into its decision. A read that could not be checked later aborts the decision. */
export async function saveDecisionReads(
  services: Services,
  decision: StoredDecision,
  recorder: ReadRecorder,
): Promise<void> {
  const [live, sources, unrecorded] = [
    recorder.reads.splice(0),
    recorder.sources.splice(0),
    recorder.unrecorded.splice(0),
  ];
  const reads = await digestReads(services, live).catch((error: unknown) => {
    if (!(error instanceof Blocker)) throw error;
    unrecorded.push(error.message);
    return [];
  });
  if (unrecorded.length === 0) return services.decisions.addInputs(decision.id, { reads, sources });
  const message = `A request's reads could not be recorded. ${unrecorded[0]}`;
  await abortDecision(services, decision, [{ resource: decision.id, reason: 'differs', message }]);
}

async function digestReads(services: Services, live: readonly LiveRead[]): Promise<Inputs['reads']> {
  if (live.length === 0) return [];
  const redactor = new Redactor({}, services.keyring.digest);
  return services.database.use(async (connection) => {
    const run = newRun(services, connection, 'decision');
    const log = new ReadLog(
      run,
      tableViews(services.dataSource, {}),
      new ClockTimes(Date.now()),
      Date.now() - live[0]!.at,
    );
    beginPreview(connection, services.limits);
    await logLiveReads(run, log, live);
    await connection.rollback();
    return log.redacted(redactor).map((read) => ({ ...read, locks: false }));
  });
}
