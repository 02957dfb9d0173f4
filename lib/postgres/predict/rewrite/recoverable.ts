import type { Connection } from '../../wire/connection.js';
import { asPredicted, isPredicted, isViolation } from '../../wire/errors.js';

/** Evaluates under a savepoint. A data error is rethrown as a predicted one, and leaves the transaction usable. */
export async function recoverable<T>(connection: Connection, evaluate: () => Promise<T>): Promise<T> {
  connection.defer('SAVEPOINT plannable_evaluation');
  try {
    const result = await evaluate();
    connection.defer('RELEASE plannable_evaluation');
    return result;
  } catch (error) {
    if (!isViolation(error) && !isPredicted(error)) throw error;
    connection.defer('ROLLBACK TO plannable_evaluation');
    connection.defer('RELEASE plannable_evaluation');
    throw asPredicted(error);
  }
}
