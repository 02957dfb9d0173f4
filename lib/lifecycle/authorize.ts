import { StableValues } from '../capture/stable-values.js';
import { Blocker } from '../plan/issue.js';
import { refusal, type PlanError } from '../plan/problem.js';
import { Journal } from '../postgres/journal.js';
import { Predictor } from '../postgres/predict/predictor.js';
import { Session } from '../postgres/session.js';
import { PreviewedCalls } from './inline.js';
import type { Admission, Operation } from './operation.js';
import type { Recording } from './recording.js';

/**
 * Asks the operation's `authorize`, on the run's own connection and snapshot. Its reads stay out of the
 * manifest, so that a lost permission is never mistaken for a stale plan.
 */
export async function authorize(
  recording: Recording,
  { operation, callerId, input }: Admission,
): Promise<void> {
  const { authorize: isAllowed } = operation.options;
  if (!isAllowed) return;
  const { run } = recording;
  const journal = new Journal(run.budget);
  const session = new Session(run, new Predictor(run, journal), journal);
  const scope = recording.scope('preview', session, new StableValues(), new PreviewedCalls(run.findings));
  const verdict = await scope
    .supervise(() => scope.enter(async () => isAllowed(callerId, input)))
    .catch((error: unknown) => {
      throw session.fatalError ?? error;
    });

  if (journal.rows > 0 || scope.effects.sets.length > 0) {
    run.findings.refuse(
      new Blocker(
        'unsupported_statement',
        `The authorize option of ${operation.handler} writes.`,
        'Let it only read, and make the write in the handler.',
      ),
    );
  }
  if (verdict !== true) throw notAuthorized(operation);
}

export function notAuthorized({ name }: Operation): PlanError {
  return refusal(
    'not_authorized',
    `This caller may not ${name}.`,
    'Ask for the permission. A plan that is still ready can then be executed.',
  );
}
