import { Blocker } from '../plan/issue.js';
import { outsideScope } from '../scope/context.js';
import { logger } from '../scope/logger.js';
import type { Scope } from '../scope/scope.js';
import { callSite } from './call-site.js';

const DECLARE = 'Put @Effect() on the provider method that makes the call';

const NETWORK = {
  option: 'allowHosts',
  repair:
    `${DECLARE}, or @Source({ name }) if it only reads. ` +
    "If it is telemetry, add its host to PlannableModule's allowHosts. The server's log has the host and the call site.",
};

const KINDS = {
  request: { what: 'An HTTP request', ...NETWORK },
  connection: { what: 'A network connection', ...NETWORK },
  write: { what: 'A write to an open connection', ...NETWORK },
  disconnection: { what: "The closing of a client's connection", ...NETWORK },
  datagram: { what: 'A UDP message', ...NETWORK },
  file: {
    what: 'A change to a file',
    option: 'allowPaths',
    repair:
      `${DECLARE}. If a preview may change the file too, as with a log, add it or its folder to ` +
      "PlannableModule's allowPaths. The server's log has the path and the call site.",
  },
  overwrite: {
    what: 'A write over an existing file',
    option: undefined,
    repair:
      'Give each upload a new name, as disk storage does without its filename option. Or keep the upload in memory, ' +
      "and write it in an @Effect() method. The server's log has the path and the call site.",
  },
  process: {
    what: 'A child process',
    option: undefined,
    repair: `${DECLARE}, or @Source({ name }) if it only reads. The server's log has the program and the call site.`,
  },
} as const;

export type EffectKind = keyof typeof KINDS;

/**
 * Records and logs a call that the running code may not make, and returns the error to fail it with.
 * Only the log names the target: a host, path or program may come from a hidden column.
 */
export function undeclaredEffect(scope: Scope, kind: EffectKind, target: string): Blocker {
  const { what, option, repair } = KINDS[kind];
  const message = `${what} outside an @Effect or @Source method was stopped.`;
  const blocker = (): Blocker => new Blocker('undeclared_effect', message, repair);
  if (!scope.closed) scope.findings.refuse(blocker());
  if (!scope.refusedCalls.has(`${kind} ${target}`)) {
    scope.refusedCalls.add(`${kind} ${target}`);
    const run = `the ${scope.mode} of ${scope.call.operation}`;
    const allowing = option
      ? `, or if it is harmless in a preview, ${option}: [${JSON.stringify(target)}]`
      : '';
    const advice = scope.closed
      ? `It was for ${target}, after ${run} had already ended. Make it an @Effect, or start it with outsideScope().`
      : `It was for ${target}, in ${run}. Add @Effect()${allowing}.`;
    const line = `${message} ${advice}\n${callSite()}`;
    // The logger may itself write to a socket or a file.
    outsideScope(() => logger.warn(line));
  }
  // Clients rewrite the errors that they are given, so this is not the one on the plan.
  return blocker();
}

/**
 * The same, for a call that can wait. It rejects with the refusal, unless the call comes after an execution's handler
 * has ended: then it resolves if that execution commits, and the call is to be made after all.
 */
export function refuseOrAwaitCommit(scope: Scope, kind: EffectKind, target: string): Promise<void> {
  if (isLateInExecution(scope)) return scope.late(KINDS[kind].what, () => {});
  return Promise.reject(undeclaredEffect(scope, kind, target));
}

/** Whether the handler of an execution has ended, so that its outcome decides what becomes of a call. */
export function isLateInExecution(scope: Scope): boolean {
  return scope.closed && scope.mode === 'execute';
}
