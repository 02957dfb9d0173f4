import { Blocker } from '../../plan/issue.js';
import { outsideScope } from '../../scope/context.js';
import { logger } from '../../scope/logger.js';
import { callSite } from './call-site.js';
import { guardingScope } from './exemptions.js';
import { describePeer, isAllowed, type Peer } from './peer.js';

const MESSAGES = {
  request: 'An HTTP request outside an @Effect or @Source method was stopped.',
  connection: 'A network connection outside an @Effect or @Source method was stopped.',
  write:
    'A write to an open connection was made outside an @Effect or @Source method, and could not be stopped.',
} as const;

const REPAIR =
  'Put @Effect() on the provider method that makes the call, or @Source({ name }) if it only reads. ' +
  "If it is telemetry, add its host to PlannableModule's allowHosts. The server's log has the host and the call site.";

/**
 * Records and logs a call that the running code may not make, and returns the error to fail it with.
 * Only the log names the host, which may come from a hidden column.
 */
export function undeclaredEffect(kind: keyof typeof MESSAGES, peerOf: () => Peer): Blocker | undefined {
  const scope = guardingScope();
  if (!scope) return undefined;
  const peer = peerOf();
  if (isAllowed(scope.app.allowHosts, peer)) return undefined;

  const blocker = (): Blocker => new Blocker('undeclared_effect', MESSAGES[kind], REPAIR);
  if (!scope.closed) scope.findings.refuse(blocker());
  const host = describePeer(peer);
  if (!scope.refusedCalls.has(`${kind} ${host}`)) {
    scope.refusedCalls.add(`${kind} ${host}`);
    const run = `the ${scope.mode} of ${scope.call.operation}`;
    const advice = scope.closed
      ? `It was for ${host}, after ${run} had already ended. Make it an @Effect, or start it with outsideScope().`
      : `It was for ${host}, in ${run}. Add @Effect(), or for telemetry allowHosts: [${JSON.stringify(host)}].`;
    const line = `${MESSAGES[kind]} ${advice}\n${callSite()}`;
    // The logger may itself write to a socket.
    outsideScope(() => logger.warn(line));
  }
  // Clients rewrite the errors that they are given, so this is not the one on the plan.
  return blocker();
}
