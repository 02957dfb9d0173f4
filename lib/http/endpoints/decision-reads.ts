import type { ServerResponse } from 'node:http';
import type { CallHandler } from '@nestjs/common';
import { from, mergeMap, NEVER, Observable } from 'rxjs';
import { saveDecisionReads } from '../../lifecycle/decisions/decision-read.js';
import { findOpenDecision } from '../../lifecycle/decisions/decisions.js';
import { refusal } from '../../plan/problem.js';
import { inContext, outsideScope, type Context } from '../../scope/context.js';
import { ReadRecorder } from '../../scope/read-recorder.js';
import type { HttpRuntime } from '../http-runtime.js';
import { rawRequest, rawResponse, type PlatformRequest, type PlatformResponse } from '../platform.js';
import { knownCaller } from '../request-caller.js';
import { sendFailure } from '../responses.js';

/** The async context in which each request for a plan or a decision entered the app. */
export const requestContexts = new WeakMap<object, Context>();

/** Serves a GET that carries a `Decision-Id` as any other, and adds what it reads to the decision. */
export function serveDecisionRead(
  http: HttpRuntime,
  id: string,
  request: PlatformRequest,
  response: PlatformResponse,
  next: CallHandler,
): Observable<unknown> {
  const { services } = http;
  const finding = knownCaller(http, request)
    .then((caller) => findOpenDecision(services.database, id, caller?.toString()))
    .catch((error: unknown) =>
      sendFailure(rawResponse(response), error, 'preview_failed', response.getHeaders()),
    );
  return from(finding).pipe(
    mergeMap((decision) => {
      if (!decision) return NEVER;
      const recorder = new ReadRecorder(services.app);
      saveBeforeSending(rawResponse(response), recorder, () =>
        saveDecisionReads(services, decision, recorder),
      );
      // The request's own context is changed, to cover a streamed answer too, which is read after the handler.
      const context = requestContexts.get(rawRequest(request)) ?? {};
      Object.assign(context, { recorder, connections: undefined });
      return new Observable((subscriber) => inContext(context, () => next.handle().subscribe(subscriber)));
    }),
  );
}

/** No byte of an answer leaves before the reads behind it have joined the decision. */
function saveBeforeSending(
  response: ServerResponse,
  recorder: ReadRecorder,
  save: () => Promise<void>,
): void {
  const original = { write: response.write.bind(response), end: response.end.bind(response) };
  let queue = Promise.resolve();
  let waiting = 0;
  const fail = (): void => {
    Object.assign(response, original);
    const detail = "This request's reads could not be stored.";
    if (response.headersSent) response.destroy();
    else sendFailure(response, refusal('busy', detail, 'Send it again in a moment.'), 'busy');
  };
  for (const name of ['write', 'end'] as const) {
    const send = original[name] as (...args: unknown[]) => unknown;
    const held = (...args: unknown[]): unknown => {
      if (waiting === 0 && recorder.isEmpty) return send(...args);
      waiting++;
      queue = outsideScope(() =>
        queue.then(() => (recorder.isEmpty ? undefined : save())).then(() => void send(...args)),
      );
      void queue.then(
        () => waiting--,
        () => response.writableEnded || fail(),
      );
      return name === 'write' || response;
    };
    Object.assign(response, { [name]: held });
  }
}
