import { refusal } from '../plan/problem.js';
import { findOpenDecision } from './decisions.js';
import type { Admission } from './operation.js';
import { predict } from './predict.js';
import type { Services } from './services.js';

/**
 * Runs a GET in one READ ONLY snapshot, and adds what it read to a decision. Returns false if the handler also
 * writes or sends something, so that the request must still be served for real.
 */
export async function readForDecision(
  services: Services,
  admission: Admission,
  id: string,
  caller: string | undefined,
): Promise<boolean> {
  try {
    const { terms } = await findOpenDecision(services, id, caller);
    // A GET may call other services, as it would outside a decision. Only its sources are recorded.
    const reading = { ...services, allowHosts: ['*'] };
    const request = { input: null, text: () => '' };
    const { script, onlyReads, obstacle, redactor } = await services.database.use((connection) =>
      predict(reading, connection, admission, request, { terms }),
    );
    if (obstacle) {
      throw refusal(
        'unrecorded_read',
        `The reads of this request cannot join the decision. ${redactor.text(obstacle.message)}`,
        'Send it without Decision-Id, and do not rest the decision on its answer.',
      );
    }
    await services.decisions.addInputs(id, {
      ...script,
      reads: script.reads.map((read) => ({ ...read, locks: false })),
    });
    return onlyReads;
  } finally {
    admission.close();
  }
}
