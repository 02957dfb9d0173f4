import { unsupported } from '../../plan/issue.js';
import { functionName } from '../catalog/functions.js';
import { isWritingCall } from '../catalog/volatility.js';
import type { Statement } from '../syntax/statement.js';
import type { Run } from './run.js';

const HINTS: readonly [RegExp, string][] = [
  [/advisory/, 'Use pg_advisory_xact_lock, which ends with the transaction.'],
  [/(currval|lastval)$/, 'Read the new id with RETURNING.'],
];

/**
 * Looks up what a statement names, and refuses it if it can do more than read and make its own writes.
 * Returns it with the queries of the views that it reads.
 */
export async function checkStatement(
  { catalog, findings }: Run,
  statement: Statement,
  ...others: string[]
): Promise<Statement[]> {
  const { selectsInto, hidesWrite } = statement.references;
  if (selectsInto) throw unsupported('SELECT INTO', 'Create the table in a migration, and use INSERT.');
  const parts = await catalog.resolveStatement(statement, ...others);
  for (const call of parts.flatMap(({ references }) => references.calls)) {
    const [name, behaviour] = [functionName(call), catalog.behaviourOf(call)];
    const isSettable =
      (behaviour !== 'setting' && !catalog.routine(call)?.sets.length) ||
      (statement.type === 'SelectStmt' && !hidesWrite && statement.references.calls.includes(call));
    if (behaviour === 'refused' || !isSettable) {
      throw unsupported(`A call to ${name}()`, HINTS.find(([pattern]) => pattern.test(name))?.[1]);
    }
    if (behaviour === 'user volatile' && !isWritingCall(catalog, call)) {
      findings.assume(
        `function:${name}`,
        `The volatile function ${name}() writes nothing, and nothing else depends on its result.`,
      );
    }
  }
  return parts;
}
