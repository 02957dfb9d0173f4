import type { IncomingMessage, ServerResponse } from 'node:http';
import { tableViews } from '../capture/table-views.js';
import { readForDecision } from '../lifecycle/decision-read.js';
import { PlanError } from '../plan/problem.js';
import { knownCaller, type Gateway } from './gateway.js';
import { replay, type ReplayOptions } from './replay.js';
import { PassedThrough, sendFailure, sendRaw } from './responses.js';
import { storeRequest } from './stored-request.js';

/** Serves a GET that carries a `Decision-Id`. The answer leaves only once its reads have joined the decision. */
export async function serveDecisionRead(
  gateway: Gateway,
  id: string,
  request: IncomingMessage,
  response: ServerResponse,
  serveAsUsual: () => void,
): Promise<void> {
  const { services, storedHeaders } = gateway;
  let caller: string | undefined;
  const options: ReplayOptions = {
    ...gateway,
    operationAt: (context) => {
      const handler = `${context.getClass().name}.${context.getHandler().name}`;
      return { name: handler, handler, options: {}, viewOf: tableViews(services.dataSource, {}) };
    },
    callerOf: async (incoming) => {
      caller = (await knownCaller(gateway, incoming))?.toString();
      return caller ?? 'anonymous';
    },
  };

  try {
    const admission = await replay(
      options,
      await storeRequest(request, request.url!, storedHeaders, services.limits),
      request,
    );
    if (await readForDecision(services, admission, id, caller)) sendRaw(response, await admission.response);
    else serveAsUsual();
  } catch (error) {
    const cause = error instanceof PlanError ? error.cause : undefined;
    // A route that is not Nest's, such as a static file, reads nothing that could be checked.
    if (error instanceof PlanError && error.code === 'operation_not_found') serveAsUsual();
    else sendFailure(response, cause instanceof PassedThrough ? cause : error, 'preview_failed');
  }
}
