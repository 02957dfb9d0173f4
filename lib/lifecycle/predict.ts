import { Logger } from '@nestjs/common';
import { StableValues } from '../capture/stable-values.js';
import type { Capture } from '../plan/capture.js';
import { issue, type Assumption, type Issue } from '../plan/issue.js';
import type { Json } from '../plan/json.js';
import { PlanError, problem } from '../plan/problem.js';
import { Redactor } from '../plan/redactor.js';
import { findStandIns, maskedValues } from '../plan/stand-ins.js';
import { tokenize } from '../plan/tokens.js';
import type { Connection } from '../postgres/connection.js';
import { violationOf } from '../postgres/errors.js';
import { Predictor } from '../postgres/predict/predictor.js';
import { ReadLog } from '../postgres/reads.js';
import { Session } from '../postgres/session.js';
import { beginPreview, endPreview } from '../postgres/transaction.js';
import type { Script } from '../store/plans.js';
import { PreviewedCalls } from './inline.js';
import { deniesAccess, type Admission, type Answer } from './operation.js';
import { Recording } from './recording.js';
import type { Services } from './services.js';

const logger = new Logger('Plannable');

/** What a handler would do, before any of it is stored or shown. */
export interface Forecast {
  readonly script: Script;
  readonly issues: readonly Issue[];
  readonly assumptions: readonly Assumption[];
  readonly redactor: Redactor;
}

/** Runs the handler in a READ ONLY transaction. */
export async function predict(
  services: Services,
  connection: Connection,
  admission: Admission,
  input: Json,
  given: () => string,
): Promise<Forecast> {
  const recording = new Recording(services, connection, admission);
  const { run, journal } = recording;
  const predictor = new Predictor(run, journal);
  const reads = new ReadLog(run, admission.operation.viewOf);
  const session = new Session(run, predictor, journal, reads);
  const stable = new StableValues();

  beginPreview(connection, services.limits);
  const { answer, capture } = await recording.record('preview', session, stable, {
    inline: new PreviewedCalls(run.findings),
  });
  await (answer ? endPreview(run) : connection.rollback());

  // A refused execution should not use up sequence values.
  if (predictor.provisionalValues.size > 0 || run.findings.assumptions.length > 0) reads.includeSelections();

  let known: Set<string> | undefined;
  const isGiven = (uuid: string): boolean =>
    (known ??= new Set(
      tokenize(JSON.stringify([given(), admission.caller, stable.entries]).toLowerCase()),
    )).has(uuid);
  const standIns = findStandIns(capture.changes, {
    provisional: predictor.provisionalValues,
    isMadeUp: (uuid) => session.uuids.isMadeUp(uuid) && !isGiven(uuid),
  });
  const redactor = new Redactor(maskedValues({ ...capture, standIns }), services.keyring.digest);
  const ended = answer === undefined || answer.reply.status >= 400;
  if (ended && answer && answer.reply.status < 500 && capture.changes.length > 0) {
    logger.warn(
      `${admission.operation.handler} wrote to ${capture.changes[0]!.table.name} and then answered ${answer.reply.status}. A preview skips that write, so if it counts attempts, the route must not be plannable.`,
    );
  }
  const issues = [...(answer ? issuesOf(answer, session, run.findings.issues) : []), ...run.findings.issues];
  const kept: Capture = ended ? { ...capture, changes: [], effects: [], standIns } : { ...capture, standIns };

  return {
    redactor,
    issues,
    assumptions: run.findings.assumptions,
    script: {
      input,
      capture: kept,
      reads: reads.entries.map(({ read, sample }) => ({
        ...read,
        revisions: sample.map(({ table, row }) => redactor.revision(table, row)),
      })),
      stable: stable.entries,
      footprint: [...run.footprint],
      wantsSnapshot: session.wantsSnapshot,
    },
  };
}

/** The blockers that a handler's answer amounts to. Throws when there can be no plan at all. */
function issuesOf({ reply, issues, failure }: Answer, session: Session, found: readonly Issue[]): Issue[] {
  if (deniesAccess(reply)) throw failure;
  if (reply.status < 500) return issues.map((input) => issue('error', input));
  const violation = violationOf(session.lastError);
  if (violation) return [issue('error', violation)];
  if (found.some(({ blocks_execution }) => blocks_execution)) return [];
  const detail = `The handler failed with status ${reply.status} during the preview. Nothing was written.`;
  throw new PlanError(problem('preview_failed', detail, "See the server's log."), { cause: failure });
}
