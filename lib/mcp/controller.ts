import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler } from '@modelcontextprotocol/server';
import { All, Controller, Inject, Req, Res, UseGuards } from '@nestjs/common';
import { Undocumented } from '../http/endpoints/undocumented.js';
import { rawRequest, rawResponse, type PlatformRequest, type PlatformResponse } from '../http/platform.js';
import { requireCaller } from '../http/request-caller.js';
import { sendFailure } from '../http/responses.js';
import { bodyTooDeep, isDeeper, MAX_DEPTH } from '../plan/nesting.js';
import { refusal } from '../plan/problem.js';
import { McpGuard } from './guard.js';
import { MCP_OPTIONS, type PlannableMcpOptions } from './options.js';
import { serverFor } from './server.js';
import { ToolRegistry } from './tool-registry.js';

/** Streamable HTTP without sessions: each request gets a server of its own, which acts as that request's caller. */
@Controller()
@Undocumented
@UseGuards(McpGuard)
export class McpController {
  constructor(
    @Inject(ToolRegistry) private readonly registry: ToolRegistry,
    @Inject(MCP_OPTIONS) private readonly options: Required<PlannableMcpOptions>,
  ) {}

  @All()
  async serve(@Req() request: PlatformRequest, @Res() response: PlatformResponse): Promise<void> {
    const [incoming, outgoing] = [rawRequest(request), rawResponse(response)];
    // Headers set by Fastify's plugins are not yet on Node's response, which the MCP SDK writes to.
    for (const [name, value] of Object.entries(response.getHeaders()))
      if (value !== undefined) outgoing.setHeader(name, value);
    try {
      this.#assertOriginAllowed(incoming.headers.origin);
      await requireCaller(this.registry.http!, request);
      // A tool refuses deep arguments itself, but the SDK would overflow the stack on these before it got them.
      if (isDeeper(request.body, 2 * MAX_DEPTH)) throw bodyTooDeep(this.registry.http!.services.limits);
    } catch (error) {
      return sendFailure(outgoing, error, 'preview_failed');
    }
    const handler = createMcpHandler(() => serverFor(this.options, this.registry.tools, request));
    const fetch: typeof handler.fetch = async (...args) => {
      const answer = await handler.fetch(...args);
      answer.headers.set('cache-control', 'no-store, no-transform');
      return answer;
    };
    await toNodeHandler({ fetch })(incoming, outgoing, request.body);
  }

  /** Only listed origins pass. Comparing with `Host` would not do: after DNS rebinding, a foreign page matches it. */
  #assertOriginAllowed(origin: string | undefined): void {
    if (origin === undefined || this.options.allowedOrigins.includes(origin)) return;
    throw refusal(
      'cross_site_request',
      'The request came from a web page whose origin is not allowed.',
      "If the page is yours, add its origin to PlannableMcpModule's allowedOrigins.",
    );
  }
}
