import type { MemoryMeter } from '../../plan/capacity.js';
import type { Capture } from '../../plan/capture.js';
import type { ResolvedIsolation } from '../../plan/isolation.js';
import { issue, type Assumption, type Issue, type IssueInput } from '../../plan/issue.js';
import type { Json } from '../../plan/json.js';
import { paced, type Steps } from '../../plan/pacing.js';
import { PlanError, problem } from '../../plan/problem.js';
import { Redactor } from '../../plan/redact/redactor.js';
import { markTokenColumns } from '../../plan/redact/token-columns.js';
import { findStandIns } from '../../plan/unknowns/find-stand-ins.js';
import { maskedValues } from '../../plan/unknowns/stand-ins.js';
import {
  FORMAT,
  type Database,
  type ExecutionInputs,
  type PreviewTransaction,
  type StoredDecision,
} from '../../postgres/index.js';
import { approvalSubjects, type ApprovalSubject } from '../approval/subjects.js';
import { weakSources } from '../freshness.js';
import { deniesAccess, type Operation } from '../operation.js';
import type { HandlerResult } from '../run-handler.js';

export interface PreviewRequest {
  /** What execution will need in order to make the same request again. */
  readonly input: Json;
  /** What makes two requests the same one, if that is less than `input`. */
  readonly identity?: Json;
  /** The same as readable text. A token or a time that is found in it was not made up by the handler. */
  readonly text: string;
  /** A body that `text` leaves out, such as an upload, with a character for each byte. */
  readonly bytes?: (() => string) | undefined;
  /** When middleware and guards began, if there were any. They may have looked at the clock. */
  readonly receivedAt?: number;
  /** Gives the `input` to store, if that depends on what the run did, with notes on what it leaves out. */
  complete?(capture: Capture, digest: Database['digest']): Steps<{ input: Json; notes: IssueInput[] }>;
}

/** What is being previewed, for whom, and under which rules. */
export interface PreviewSubject {
  readonly operation: Operation;
  readonly request: PreviewRequest;
  readonly caller: string;
  readonly isolation: ResolvedIsolation;
  readonly decision: StoredDecision | undefined;
  readonly meter: MemoryMeter;
}

/** What a handler would do, before any of it is stored or shown. */
export interface PreviewResult {
  readonly inputs: ExecutionInputs;
  readonly issues: readonly Issue[];
  readonly assumptions: readonly Assumption[];
  readonly redactor: Redactor;
  readonly approvalSubjects: readonly ApprovalSubject[];
}

/** A run, with the database's reason if the handler failed because its data was refused. */
type PreviewRun = HandlerResult & Readonly<{ violation: IssueInput | undefined }>;

export async function toPreviewResult(
  transaction: PreviewTransaction,
  result: PreviewRun,
  { operation, request, isolation, decision }: PreviewSubject,
  digest: Database['digest'],
): Promise<PreviewResult> {
  const { answer, scope } = result;
  const stable = scope.call.stable.entries;
  const capture = await withUnknowns(transaction, result);
  const redactor = new Redactor(maskedValues(capture), digest);
  const { reads, ...forExecution } = await transaction.forExecution(redactor);
  const sources = [...(decision?.sources ?? []), ...scope.sources];
  for (const weak of weakSources(sources, isolation)) scope.findings.add('error', weak);
  const failed = answer === undefined || answer.reply.status >= 400;
  const completed = failed || !request.complete ? undefined : await paced(request.complete(capture, digest));
  for (const note of completed?.notes ?? []) scope.findings.add('info', note);
  const inputs = {
    ...forExecution,
    format: FORMAT,
    input: completed?.input ?? request.input,
    capture: failed ? { ...capture, changes: [], effects: [] } : capture,
    isolation,
    decisionId: decision?.id ?? null,
    reads: [...(decision?.reads ?? []), ...reads],
    sources,
    stable,
  };
  // A handler may turn a stopped call into a denial. The denial may also be real, so nothing else of the run is told.
  const { refusal } = scope.findings;
  if (refusal && answer && deniesAccess(answer.reply)) {
    const unread = { ...inputs, reads: [], sources: [] };
    return {
      inputs: unread,
      redactor,
      issues: [issue('error', refusal)],
      assumptions: [],
      approvalSubjects: [],
    };
  }
  return {
    inputs,
    redactor,
    issues: issuesOf(result),
    assumptions: scope.findings.assumptions,
    approvalSubjects: failed ? [] : await approvalSubjects(operation, capture.changes, scope),
  };
}

/** Marks the values that will differ at execute: generated ids, made-up tokens and clock times. */
async function withUnknowns(
  transaction: PreviewTransaction,
  { capture, scope }: HandlerResult,
): Promise<Capture> {
  const { provisionalValues: provisional, derivedValues: derived, provenance } = transaction;
  // Execution reuses a stable value, so it is as if the handler had been given it.
  provenance.noteGiven(JSON.stringify(scope.call.stable.entries));
  const standIns = await paced(
    findStandIns(capture, { provisional, derived, provenance, constants: scope.app.constants() }),
  );
  for (const { items } of capture.effects)
    for (const { compared } of items) transaction.times.noteSent(compared);
  const marked = { ...capture, ...standIns, clockTimes: transaction.times.instants };
  return { ...marked, changes: await paced(markTokenColumns(marked)) };
}

/** The issues that the handler's answer amounts to, then the library's own. Throws when there can be no plan at all. */
function issuesOf({ answer, scope, violation }: PreviewRun): Issue[] {
  const found = scope.findings.issues;
  if (!answer) return found;
  const { reply, issues, failure } = answer;
  if (deniesAccess(reply)) throw failure;
  // After a stopped call, the handler's own refusal is most likely about that, so the true cause comes first.
  const own = issues.map((input) => issue('error', input));
  if (reply.status < 500) return scope.findings.refusal ? [...found, ...own] : [...own, ...found];
  if (violation) return [issue('error', violation), ...own, ...found];
  if (own.length > 0 || found.some(({ blocks_execution }) => blocks_execution)) return [...found, ...own];
  const detail = `The handler failed with status ${reply.status} during the preview. Nothing was written.`;
  throw new PlanError(problem('preview_failed', detail, "See the server's log."), { cause: failure });
}
