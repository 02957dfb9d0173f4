import type { Connection } from '../../wire/connection.js';
import { asPredicted, isTimeout, isTransient, sqlState } from '../../wire/errors.js';

/**
 * Evaluates under a savepoint, so that the transaction stays usable whatever the server refuses. Its error is then
 * rethrown as a predicted one. With `discard`, the evaluation leaves no setting changed either.
 */
export async function recoverable<T>(
  connection: Connection,
  evaluate: () => Promise<T>,
  { discard = false } = {},
): Promise<T> {
  const end = (rollsBack: boolean): void => {
    if (rollsBack) connection.defer('ROLLBACK TO plannable_evaluation');
    connection.defer('RELEASE plannable_evaluation');
  };
  connection.defer('SAVEPOINT plannable_evaluation');
  try {
    const result = await evaluate();
    end(discard);
    return result;
  } catch (error) {
    if (isTransient(error) || isTimeout(error)) throw error;
    end(true);
    throw sqlState(error) === undefined ? error : asPredicted(error as Error);
  }
}
