import { tableViews } from '../../adapters/typeorm/table-views.js';
import { isAtLeast } from '../../plan/isolation.js';
import { Redactor } from '../../plan/redact/redactor.js';
import { authorize } from '../authorize.js';
import { partsOf } from '../combined-operation.js';
import type { HeldRequest } from '../operation.js';
import { prepare, previewMode, runHandler } from '../run-handler.js';
import type { Services } from '../services.js';
import { isGuess, rejectIfLockedOut } from './guess-limit.js';
import { toPreviewResult, type PreviewResult, type PreviewSubject } from './preview-result.js';

/** Runs the handler in a transaction that can change nothing, and reports what it would have done. */
export function predict(
  { app, database }: Services,
  held: HeldRequest,
  subject: PreviewSubject,
): Promise<PreviewResult> {
  const { request, isolation, decision } = subject;
  // A decision's earlier reads were made on the primary, so its preview never runs on a replica.
  const maxLag = decision ? 0 : (isolation.maxAge ?? Infinity);
  return database.preview(
    held.operation,
    maxLag,
    async (transaction) => {
      const run = { app, held, transaction };
      transaction.times.noteRequest(request.text, request.receivedAt);
      transaction.provenance.noteGiven([request.text, held.caller, held.given?.()].join('\n'));
      transaction.provenance.note('known', () => [[request.bytes?.() ?? null]]);
      await prepare(run);
      await authorize(run);
      if (decision && isAtLeast(isolation, 'snapshot')) {
        // The decision's rows were sampled with no operation's columns shown, and are named in the same way.
        const viewOf = tableViews(app.dataSource, {});
        await transaction.verifyReads(decision.reads, new Redactor({}, database.digest), viewOf);
      }
      const result = await runHandler(run, previewMode(run));
      const hasFailed = result.answer !== undefined && result.answer.reply.status >= 500;
      const violation = hasFailed
        ? await transaction.explainViolation(new Redactor({}, database.digest))
        : undefined;
      // Guesses are counted last, so that those made side by side get no more answers than those made in turn.
      const [, lockouts] = await Promise.all([
        result.answer ? transaction.finish() : transaction.rollback(),
        Promise.all(
          partsOf(held.operation).map(({ name }) =>
            transaction.settleGuess([held.countedAs, name], isGuess(result)),
          ),
        ),
        result.scope.discard(),
      ]);
      lockouts.forEach(rejectIfLockedOut);
      return toPreviewResult(transaction, { ...result, violation }, subject, database.digest);
    },
    subject.meter,
  );
}
