import { identifyCaller } from '../lifecycle/caller.js';
import type { Gateway, GatewayHolder } from './gateway.js';
import { rawResponse, type PlatformRequest, type PlatformResponse } from './platform.js';
import { sendFailure, sendJson } from './responses.js';
import { Undocumented } from './undocumented.js';

/**
 * What the library's own controllers have in common. They write the response themselves, past any envelope, and
 * only `withPlans` describes them.
 */
@Undocumented
export class Endpoint {
  constructor(protected readonly holder: GatewayHolder) {}

  protected async answer(
    request: PlatformRequest,
    response: PlatformResponse,
    work: (gateway: Gateway, caller: string) => unknown,
  ): Promise<void> {
    const gateway = this.holder.gateway!;
    try {
      const body = await work(gateway, identifyCaller(await gateway.callerOf(request)));
      if (!rawResponse(response).writableEnded)
        sendJson(rawResponse(response), 200, body, response.getHeaders());
    } catch (error) {
      sendFailure(rawResponse(response), error, 'execution_failed', response.getHeaders());
    }
  }
}
