import { StableValues } from '../capture/stable-values.js';
import { tableViews } from '../capture/table-views.js';
import { isAtLeast, type Terms } from '../plan/isolation.js';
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
import type { ValueOrigins } from '../postgres/value-origins.js';
import type { StoredDecision } from '../store/decisions.js';
import { FORMAT, type Script } from '../store/plans.js';
import { authorize } from './authorize.js';
import { weakSources } from './freshness.js';
import { isGuess, rejectIfLockedOut } from './guess-limit.js';
import { PreviewedCalls } from './inline.js';
import { deniesAccess, type Admission, type Answer } from './operation.js';
import { Recording } from './recording.js';
import type { Services } from './services.js';
import { verifyReads } from './verify-reads.js';

/** What a handler would do, before any of it is stored or shown. */
export interface Forecast {
  readonly script: Script;
  readonly issues: readonly Issue[];
  readonly assumptions: readonly Assumption[];
  readonly redactor: Redactor;
}

export interface PreviewRequest {
  /** What execution will need in order to make the same request again. */
  readonly input: Json;
  /** What makes two requests the same one, if that is less than `input`. */
  readonly identity?: Json;
  /** The same as readable text. A UUID or a time that is found in it was not made up by the handler. */
  readonly text: () => string;
}

export interface Circumstances {
  readonly terms: Terms;
  readonly decision?: StoredDecision;
  /** On a replica, how many milliseconds it is behind the primary. */
  readonly lag?: number;
}

/** Runs the handler in a READ ONLY transaction. */
export async function predict(
  services: Services,
  connection: Connection,
  admission: Admission,
  request: PreviewRequest,
  { terms, decision, lag }: Circumstances,
): Promise<Forecast> {
  const { operation } = admission;
  const { digest } = services.keyring;
  const recording = new Recording(services, connection, admission, undefined, lag !== undefined);
  const { run, journal } = recording;
  const stable = new StableValues();
  const given = (): string => JSON.stringify([request.text(), admission.caller, stable.entries]);
  const { times } = recording;
  times.noteKnown(request.text);
  const predictor = new Predictor(run, journal);
  const log = new ReadLog(run, operation.viewOf, times, lag ?? 0);

  beginPreview(connection, services.limits);
  await recording.prepare();
  const session = new Session(run, predictor, journal, log, recording.baseSettings);
  await authorize(recording, admission);
  // The decision's rows were sampled with no operation's columns shown, and are named in the same way.
  if (decision && isAtLeast(terms, 'snapshot'))
    await verifyReads(run, decision.reads, new Redactor({}, digest), tableViews(services.dataSource, {}));
  const { answer, capture, scope } = await recording.record(
    'preview',
    session,
    stable,
    new PreviewedCalls(run.findings),
  );
  // The count is read last, so that guesses made side by side get no more answers than those made in turn.
  const countOn = (primary: Connection): Promise<number | undefined> =>
    services.guesses.settle(primary, [admission.caller, operation.name], isGuess(scope, answer));
  const [, lockout] = await Promise.all([
    answer ? endPreview(run, predictor.needsCounters) : connection.rollback(),
    lag === undefined ? countOn(connection) : services.database.use(countOn),
  ]);
  rejectIfLockedOut(lockout);

  // A refused execution should use up no sequence value, and make no inline call.
  if (predictor.provisionalValues.size > 0 || run.findings.assumptions.length > 0) log.includeSelections();
  const standIns = findStandIns(capture.changes, {
    provisional: predictor.provisionalValues,
    isMadeUp: madeUpTest(log.origins, given),
  });
  for (const { items } of capture.effects) for (const { compared } of items) times.noteSent(compared);
  const redactor = new Redactor(maskedValues({ ...capture, standIns }), digest);
  const reads = log.redacted(redactor);
  const sources = [...(decision?.sources ?? []), ...scope.sources];
  for (const weak of weakSources(sources, terms)) run.findings.add('error', weak);

  const ended = answer === undefined || answer.reply.status >= 400;
  return {
    redactor,
    issues: [...(answer ? issuesOf(answer, session, run.findings.issues) : []), ...run.findings.issues],
    assumptions: run.findings.assumptions,
    script: {
      format: FORMAT,
      input: request.input,
      capture: {
        ...capture,
        standIns,
        clockTimes: times.instants,
        ...(ended && { changes: [], effects: [] }),
      },
      terms,
      decisionId: decision?.id ?? null,
      reads: [...(decision?.reads ?? []), ...reads],
      sources,
      stable: stable.entries,
      footprint: [...run.footprint],
      wantsSnapshot: session.wantsSnapshot,
    },
  };
}

/** A UUID that the handler sent, and had neither read nor been given. */
function madeUpTest(origins: ValueOrigins, given: () => string): (uuid: string) => boolean {
  let known: Set<string> | undefined;
  return (uuid) => origins.isMadeUp(uuid) && !(known ??= new Set(tokenize(given().toLowerCase()))).has(uuid);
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
