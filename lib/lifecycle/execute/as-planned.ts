import type { Capture } from '../../plan/capture.js';
import { compare } from '../../plan/compare/compare.js';
import { diverged, explain, notNew, stale } from '../../plan/compare/explain.js';
import { Matcher } from '../../plan/compare/matcher.js';
import { findReused, findSecrets } from '../../plan/compare/real-values.js';
import type { Blocker } from '../../plan/issue.js';
import { paced } from '../../plan/pacing.js';
import type { Reply } from '../../plan/plan.js';
import { busy, PlanError, problem, type Problem } from '../../plan/problem.js';
import type { Redactor } from '../../plan/redact/redactor.js';
import { deniesAccess, type HeldRequest, type Operation } from '../operation.js';
import type { HandlerResult } from '../run-handler.js';

/** A run that did just what was planned. Its capture's stand-ins are the made-up values that must stay hidden. */
export type AsPlanned = Readonly<{ reply: Reply; capture: Capture }>;

/** Returns the handler's reply if it succeeded and did just what was planned. Otherwise throws the refusal. */
export async function assertAsPlanned(
  operation: Operation,
  planned: Capture,
  { answer, scope, capture }: HandlerResult,
  redactor: Redactor,
): Promise<AsPlanned> {
  if (!answer) throw busy('The execution ran out of time.');
  const { reply, issues, failure } = answer;
  // A handler may turn a stopped call into any answer, a denial included.
  if (scope.findings.refusal) throw divergence(operation, scope.findings.refusal);
  if (deniesAccess(reply)) throw failure;

  if (reply.status >= 400) {
    const violation = scope.session.violation?.issue;
    const reasons = reply.status < 500 ? issues : violation ? [violation] : [];
    if (reasons.length === 0) {
      const detail = `The handler failed with status ${reply.status}. Nothing was committed.`;
      const repair = "See the server's log, then execute the plan again.";
      throw new PlanError(problem('execution_failed', detail, repair), { cause: failure });
    }
    const messages = reasons.map(({ code, message }) => `The request is now refused (${code}): ${message}`);
    throw new PlanError(
      stale(messages.map((message) => ({ resource: operation.name, reason: 'changed', message }))),
    );
  }

  const matcher = new Matcher(planned, capture);
  const mismatches = await paced(compare(planned, capture, matcher));
  if (mismatches.length > 0)
    throw new PlanError(withResultHint(explain(mismatches, redactor, operation.handler), planned));
  const { bindings } = matcher;
  const reused = await paced(
    findReused(planned, bindings, scope.transaction.provenance, scope.app.constants()),
  );
  if (reused) throw new PlanError(notNew(reused, operation.handler));
  return { reply, capture: { ...capture, standIns: await paced(findSecrets(capture, bindings)) } };
}

/** Adds a hint for a handler that may branch on a deferred result, where `volatile` would commit the wrong branch. */
function withResultHint(refused: Problem, { effects }: Capture): Problem {
  const deferred = effects.filter(({ kind }) => kind === 'deferred').map(({ type }) => type);
  if (refused.code !== 'plan_diverged' || deferred.length === 0) return refused;
  const hint = `If the handler tests the result of ${deferred.join(' or ')}, make that effect inline instead.`;
  return { ...refused, repair: `${refused.repair} ${hint}` };
}

/**
 * Blames a refusal on a request that is not quite the previewed one. The usual repairs for a divergence would stop
 * comparing what differs, and so commit something other than the plan.
 */
export function withDifferenceRepair({ differenceRepair }: HeldRequest): (error: unknown) => never {
  return (error) => {
    if (!differenceRepair || !(error instanceof PlanError)) throw error;
    if (error.code === 'plan_diverged')
      throw new PlanError({ ...error.problem, repair: `${differenceRepair} Then preview again.` });
    if (error.code === 'plan_stale')
      throw new PlanError({ ...error.problem, repair: `${error.problem.repair} ${differenceRepair}` });
    throw error;
  };
}

export function divergence({ name }: Operation, { message, repair }: Blocker): PlanError {
  return new PlanError(diverged([{ resource: name, reason: 'differs', message }], repair));
}
