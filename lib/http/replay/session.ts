import { guardSessionStore } from '../../adapters/session-store.js';
import { copier } from '../../plan/copy.js';
import { isRecord, searchableText } from '../../plan/json.js';
import { inContext } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';
import type { PlatformRequest, PlatformResponse } from '../platform.js';

type SessionRequest = PlatformRequest & { session?: unknown; sessionID?: unknown; sessionStore?: unknown };

/** Gives a run a private copy of the request's session, which is kept only if the run commits. */
export function isolateSession(request: SessionRequest, response: PlatformResponse, scope: Scope): void {
  const { session, sessionID, sessionStore } = request;
  if (isRecord(sessionStore)) guardSessionStore(sessionStore);
  if (!isRecord(session)) return;
  const [original, contents] = [Object.getOwnPropertyDescriptors(session), contentsOf(session)];
  let changed = false;
  const hasChanged = (): boolean =>
    (changed ||= request.session !== session || contentsOf(session) !== contents);
  const restore = (): void => {
    hasChanged();
    for (const key of Object.keys(session)) if (!(key in original)) delete session[key];
    Object.defineProperties(session, original);
    if (request.session !== session) request.session = session;
    if (sessionID !== undefined) request.sessionID = sessionID;
  };

  copyContents(session);
  // express-session gives each session a `save` of its own, which would tell the middleware that it has been saved.
  if (Object.hasOwn(session, 'save')) delete session.save;
  scope.changeChecks.add(hasChanged);
  scope.cleanUps.push(() => scope.committed || restore());

  // Express's middleware saves the session once the run has ended. Fastify's does so as the handler's answer is sent.
  if (!('raw' in response)) return;
  const reply = response as unknown as { send: (...args: unknown[]) => unknown };
  const { send } = Object.getPrototypeOf(reply) as typeof reply;
  reply.send = (...args) => {
    if (scope.mode === 'preview') {
      restore();
      copyContents(session);
    }
    return inContext(scope.mode === 'execute' ? { savingFor: scope } : {}, () => send.apply(reply, args));
  };
}

/** A store in memory may share the session's objects with other requests. */
function copyContents(session: Record<string, unknown>): void {
  const copy = copier();
  for (const [key, { value, writable, enumerable }] of Object.entries(
    Object.getOwnPropertyDescriptors(session),
  ))
    if (writable && enumerable) session[key] = copy(value);
}

/** As JSON, which is how a session is stored. */
function contentsOf(session: object): string {
  return searchableText({ ...session, cookie: undefined });
}

/**
 * For an execute request, whose replay has saved the session already. Middleware then neither saves this request's
 * older copy over that one, nor sends a cookie for it.
 */
export function leaveSessionUnsaved(request: SessionRequest): void {
  if ('sessionID' in request) request.sessionID = undefined;
  else if (request.sessionStore) request.session = null;
}
