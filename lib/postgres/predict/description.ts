import { unsupported } from '../../plan/issue.js';
import { describe, type Description } from '../catalog/describe.js';
import type { CheckedStatement } from '../session/run.js';
import { writtenNames } from '../syntax/clauses.js';
import { sqlState } from '../wire/errors.js';
import type { Prediction } from './prediction.js';

/** Describes a statement, or recalls its description if nothing that it names has changed. */
export async function describeOnce(
  { catalog, connection, likely }: Prediction,
  { statement, values, parts, within }: CheckedStatement,
): Promise<Description> {
  const stamp = `${catalog.stampOf(parts, ...writtenNames(statement))} ${within?.parameterTypes.join() ?? ''}`;
  const known = catalog.cache.descriptions.get(statement);
  if (known?.stamp === stamp && known.description.parameterTypes.length === values.length)
    return known.description;
  const given = await likely.inValues(values);
  const description = await describe(connection, statement, given, within?.parameterTypes).catch(
    (error: unknown) => {
      // The server has accepted the whole statement, so the fault is in how it was taken apart.
      if (!within || !/^(42|0A)/.test(sqlState(error) ?? '')) throw error;
      throw unsupported(`A statement that fails when taken apart (${(error as Error).message})`);
    },
  );
  catalog.cache.descriptions.set(statement, { stamp, description });
  return description;
}
