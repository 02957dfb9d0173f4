import { tableViews } from '../../adapters/typeorm/table-views.js';
import type { Capture } from '../../plan/capture.js';
import { isAtLeast, type ResolvedIsolation } from '../../plan/isolation.js';
import { issue, type Assumption, type Issue } from '../../plan/issue.js';
import type { Json } from '../../plan/json.js';
import { PlanError, problem } from '../../plan/problem.js';
import { Redactor } from '../../plan/redact/redactor.js';
import { findStandIns, maskedValues } from '../../plan/unknowns/stand-ins.js';
import { tokenize } from '../../plan/unknowns/tokens.js';
import {
  FORMAT,
  type ExecutionInputs,
  type PreviewTransaction,
  type StoredDecision,
} from '../../postgres/index.js';
import { authorize } from '../authorize.js';
import { weakSources } from '../freshness.js';
import { deniesAccess, type HeldRequest } from '../operation.js';
import { prepare, previewMode, runHandler, type HandlerResult } from '../run-handler.js';
import type { Services } from '../services.js';
import { isGuess, rejectIfLockedOut } from './guess-limit.js';

/** What a handler would do, before any of it is stored or shown. */
export interface PreviewResult {
  readonly inputs: ExecutionInputs;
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
  /** When middleware and guards began, if there were any. They may have looked at the clock. */
  readonly receivedAt?: number;
}

/** Runs the handler in a transaction that can change nothing, and reports what it would have done. */
export function predict(
  { app, database }: Services,
  held: HeldRequest,
  request: PreviewRequest,
  isolation: ResolvedIsolation,
  decision?: StoredDecision,
): Promise<PreviewResult> {
  // The handler may change the request's body, so its text is taken first.
  const text = request.text();
  // A decision's earlier reads were made on the primary, so its preview is too.
  const maxLag = decision ? 0 : (isolation.maxAge ?? Infinity);
  return database.preview(held.operation, maxLag, async (transaction) => {
    const run = { app, held, transaction };
    transaction.times.noteRequest(text, request.receivedAt);
    await prepare(run);
    await authorize(run);
    // The decision's rows were sampled with no operation's columns shown, and are named in the same way.
    if (decision && isAtLeast(isolation, 'snapshot'))
      await transaction.verifyReads(
        decision.reads,
        new Redactor({}, database.digest),
        tableViews(app.dataSource, {}),
      );
    const result = await runHandler(run, previewMode(run));
    const { answer, scope } = result;
    // The count is read last, so that guesses made side by side get no more answers than those made in turn.
    const [, lockout] = await Promise.all([
      answer ? transaction.finish() : transaction.rollback(),
      transaction.settleGuess([held.caller, held.operation.name], isGuess(scope, answer)),
    ]);
    rejectIfLockedOut(lockout);

    const stable = scope.call.stable.entries;
    const capture = withUnknowns(transaction, result, () => JSON.stringify([text, held.caller, stable]));
    const redactor = new Redactor(maskedValues(capture), database.digest);
    const { reads, ...forExecution } = transaction.forExecution(redactor);
    const sources = [...(decision?.sources ?? []), ...scope.sources];
    for (const weak of weakSources(sources, isolation)) scope.findings.add('error', weak);
    const failed = answer === undefined || answer.reply.status >= 400;
    const inputs = {
      ...forExecution,
      format: FORMAT,
      input: request.input,
      capture: failed ? { ...capture, changes: [], effects: [] } : capture,
      isolation,
      decisionId: decision?.id ?? null,
      reads: [...(decision?.reads ?? []), ...reads],
      sources,
      stable,
    };
    return { inputs, redactor, issues: issuesOf(result), assumptions: scope.findings.assumptions };
  });
}

/** Marks the values that will differ at execute: generated ids, clock times, and UUIDs that are not in `given`. */
function withUnknowns(
  transaction: PreviewTransaction,
  { capture }: HandlerResult,
  given: () => string,
): Capture {
  let known: Set<string> | undefined;
  const standIns = findStandIns(capture.changes, {
    provisional: transaction.provisionalValues,
    isMadeUp: (uuid) =>
      transaction.isMadeUp(uuid) && !(known ??= new Set(tokenize(given().toLowerCase()))).has(uuid),
  });
  for (const { items } of capture.effects)
    for (const { compared } of items) transaction.times.noteSent(compared);
  return { ...capture, standIns, clockTimes: transaction.times.instants };
}

/** The issues that the handler's answer amounts to, then the library's own. Throws when there can be no plan at all. */
function issuesOf({ answer, scope }: HandlerResult): Issue[] {
  const found = scope.findings.issues;
  if (!answer) return found;
  const { reply, issues, failure } = answer;
  if (deniesAccess(reply)) throw failure;
  if (reply.status < 500) return [...issues.map((input) => issue('error', input)), ...found];
  const { violation } = scope.session;
  if (violation) return [issue('error', violation), ...found];
  if (found.some(({ blocks_execution }) => blocks_execution)) return found;
  const detail = `The handler failed with status ${reply.status} during the preview. Nothing was written.`;
  throw new PlanError(problem('preview_failed', detail, "See the server's log."), { cause: failure });
}
