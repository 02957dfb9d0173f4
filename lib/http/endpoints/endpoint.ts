import { Inject } from '@nestjs/common';
import { HTTP_RUNTIME, type HttpRuntime, type HttpRuntimeHolder } from '../http-runtime.js';
import { rawResponse, type PlatformRequest, type PlatformResponse } from '../platform.js';
import { requireCaller } from '../request-caller.js';
import { sendFailure, sendJson } from '../responses.js';
import { Undocumented } from './undocumented.js';

/**
 * What the library's own controllers have in common. They write the response themselves, past any envelope, and
 * only `withPlans` describes them.
 */
@Undocumented
export class Endpoint {
  constructor(@Inject(HTTP_RUNTIME) protected readonly holder: HttpRuntimeHolder) {}

  protected async callerOf(request: PlatformRequest): Promise<string> {
    return String(await requireCaller(this.holder.http!, request));
  }

  protected async answer(
    request: PlatformRequest,
    response: PlatformResponse,
    work: (http: HttpRuntime, caller: string) => unknown,
  ): Promise<void> {
    const http = this.holder.http!;
    try {
      const body = await work(http, await this.callerOf(request));
      if (!rawResponse(response).headersSent)
        sendJson(rawResponse(response), 200, body, response.getHeaders());
    } catch (error) {
      sendFailure(rawResponse(response), error, 'execution_failed', response.getHeaders());
    }
  }
}
