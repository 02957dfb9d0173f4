import { runInThisContext } from 'node:vm';
import { currentScope } from '../scope/context.js';
import { isCausedByRefusal } from '../scope/refusal-cause.js';

type Emit = (this: object, event: string, ...args: unknown[]) => boolean;

let absorbing: Emit | undefined;

/**
 * A refused call that nobody awaits is an unhandled rejection, or in a callback an uncaught exception, which would end the process. It is already on the
 * plan or in the log, so it counts as handled. A listener would not do: it would hide every other rejection too.
 */
export function absorbRefusals(): void {
  // Under jest, `process` is a copy.
  const realProcess = runInThisContext('process') as { emit: Emit };
  const { emit } = realProcess;
  // Packages such as signal-exit put back the method that they found at start-up, so this is checked for each run.
  if (emit === absorbing) return;
  realProcess.emit = absorbing = function (event, ...args) {
    const absorbed =
      event === 'unhandledRejection'
        ? isCausedByRefusal(args[0]) || followsRefusal()
        : event === 'uncaughtException' && isCausedByRefusal(args[0]);
    return absorbed || emit.call(this, event, ...args);
  };
}

/** Whether the rejected promise's scope has had a refusal, which the app may have replaced with an error of its own. */
function followsRefusal(): boolean {
  const scope = currentScope();
  return scope !== undefined && (scope.refusedCalls.size > 0 || scope.findings.refusal !== undefined);
}
