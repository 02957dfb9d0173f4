import { allowsDirectMethodCall, planRequired } from '../../lifecycle/direct-calls.js';
import type { Policy } from '../../lifecycle/policy.js';
import { Blocker } from '../../plan/issue.js';
import { currentScope } from '../../scope/context.js';
import type { Method } from '../../scope/effect.js';
import { withMetadataOf } from '../decorators/effect.js';
import { isServed, type AppOperation } from './operations.js';

/** Makes a provider's method that needs a plan refuse any other call, even one from inside another plan. */
export function forbidDirectCalls(operation: AppOperation, policy: Policy): void {
  const { method, name } = operation;
  if (isServed(operation) || allowsDirectMethodCall(policy, operation)) return;
  for (const holder of new Set(operation.components.map(({ holder }) => holder))) {
    const original = holder[method] as Method;
    holder[method] = withMetadataOf(original, function (...args) {
      const scope = currentScope();
      if (scope?.call.operation === name) return original.apply(this, args);
      const error = planRequired(operation);
      const { code, detail, repair } = error.problem;
      return Promise.reject(scope ? scope.findings.refuse(new Blocker(code, detail, repair)) : error);
    });
  }
}
