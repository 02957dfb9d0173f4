import { unsupported } from '../../../plan/issue.js';
import { isFollowable, overloadFor } from '../../catalog/definition.js';
import { functionName } from '../../catalog/functions.js';
import { parseExpression } from '../../syntax/statement.js';
import { unwrap, unwrapAll } from '../../syntax/tree.js';
import { OrderMatters } from '../bulk.js';
import { argumentsOf } from '../rewrite/followed-calls.js';
import { evaluate } from './expressions.js';
import type { Environment, Lanes } from './variables.js';

/** `CALL`, of a procedure that gives nothing back. */
export async function callProcedure(environment: Environment, call: string, lanes: Lanes): Promise<void> {
  const { prediction } = environment;
  const { catalog } = prediction;
  if (prediction.bulk) throw new OrderMatters();
  const statement = parseExpression(call);
  const { tokens } = statement;
  const [output] = unwrapAll(unwrap(statement.node, 'SelectStmt')!.targetList, 'ResTarget');
  const node = unwrap(output!.val, 'FuncCall')!;
  await catalog.resolveStatement(statement);
  const definition = overloadFor(catalog.routine(node)?.definitions ?? [], node);
  if (!definition || !isFollowable(definition) || definition.parameters.some(({ isOutput }) => isOutput))
    throw unsupported(`A call to ${functionName(node)}()`);

  const { inputs } = argumentsOf(catalog, tokens, node, definition, (span) => tokens.render(span));
  const { rows, unknown } = await evaluate(environment, inputs.join(', '), lanes);
  for (const args of rows)
    await prediction.engine.call(prediction, { node, definition, unknownArguments: unknown }, args!);
}
