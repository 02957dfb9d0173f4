import { GUESS_WINDOW, MAX_GUESSES } from '../../plan/limits.js';
import { PlanError, problem } from '../../plan/problem.js';
import type { HandlerResult } from '../run-handler.js';

/**
 * Whether a handler wrote and then refused, as one does that counts wrong codes. A preview drops that write, so the
 * library must count the attempt in the app's place.
 */
export function isGuess({ scope, answer }: HandlerResult): boolean {
  const statuses = [...scope.blocksAfterWriting];
  // A violation that the handler has caught need not be why it refuses.
  const isViolation = scope.session.violation !== undefined && (answer?.reply.status ?? 0) >= 500;
  if (answer && answer.reply.status >= 400 && !isViolation && scope.hasWritten)
    statuses.push(answer.reply.status);
  // After one of the library's own refusals, a 5xx says nothing about the request.
  const end = scope.findings.refusal ? 500 : 600;
  return statuses.some((status) => status >= 400 && status < end && status !== 404 && status !== 409);
}

export function rejectIfLockedOut(until: number | undefined): void {
  if (until === undefined) return;
  const seconds = Math.max(1, Math.ceil((until - Date.now()) / 1000));
  throw new PlanError({
    ...problem(
      'too_many_attempts',
      `The handler has refused ${MAX_GUESSES} of this caller's previews within ${GUESS_WINDOW / 60_000} minutes, each after a write that may count attempts.`,
      `Wait ${seconds} seconds before previewing this operation again.`,
    ),
    retry_after: seconds,
  });
}
