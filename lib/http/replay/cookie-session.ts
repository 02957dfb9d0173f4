import { isRecord } from '../../plan/json.js';
import { outsideScope } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';
import type { PlatformRequest, PlatformResponse } from '../platform.js';

type SessionData = Record<string, unknown>;

/**
 * Session middleware saves the session as the answer is sent. That is no part of the plan, and it must not keep
 * what a handler changed during a preview.
 */
export function shieldSession(request: PlatformRequest, response: PlatformResponse, scope: Scope): void {
  const { session } = request as { session?: unknown };
  if (!isRecord(session)) return;
  const before = scope.mode === 'preview' ? contentsOf(session) : undefined;
  const name = 'raw' in response ? 'send' : 'end';
  const sender = response as unknown as Record<typeof name, (...args: unknown[]) => unknown>;
  const send = sender[name];
  sender[name] = (...args) => {
    if (before) {
      restore(session, before);
      if (Reflect.get(request, 'session') !== session) Reflect.set(request, 'session', session);
    }
    return outsideScope(() => send.apply(response, args));
  };
}

/** As JSON, which is how a session is stored. Its cookie's settings belong to the middleware. */
function contentsOf(session: SessionData): Map<string, string | undefined> {
  return new Map(
    Object.entries(session)
      .filter(([key]) => key !== 'cookie')
      .map(([key, value]) => [key, JSON.stringify(value)]),
  );
}

function restore(session: SessionData, before: ReadonlyMap<string, string | undefined>): void {
  const after = contentsOf(session);
  for (const key of new Set([...before.keys(), ...after.keys()])) {
    const json = before.get(key);
    if (json === after.get(key)) continue;
    if (json === undefined) delete session[key];
    else session[key] = JSON.parse(json);
  }
}

/**
 * For an execute request, whose replay has saved the session already. Without an id, express-session neither saves
 * this request's older copy over that one, nor sends a cookie for it.
 */
export function leaveSessionUnsaved(request: PlatformRequest): void {
  if ('sessionID' in request) request.sessionID = undefined;
}
