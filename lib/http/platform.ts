import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import type { OperationInput } from '../plan/isolation.js';
import type { RouteParams } from './endpoints/links.js';

/** Express extends Node's request and response, and Fastify wraps them. */
export type PlatformRequest = (IncomingMessage | Readonly<{ raw: IncomingMessage }>) &
  Readonly<{ body?: unknown; query?: object; params?: RouteParams; user?: unknown; ip?: string | undefined }>;

export type PlatformResponse =
  | ServerResponse
  | Readonly<{
      raw: ServerResponse;
      getHeaders(): OutgoingHttpHeaders;
      header(name: string, value: string): unknown;
    }>;

export function requestOf(context: ExecutionContext): PlatformRequest {
  return context.getArgByIndex(0);
}

export function responseOf(context: ExecutionContext): PlatformResponse {
  return context.getArgByIndex(1);
}

export function rawRequest(request: PlatformRequest): IncomingMessage {
  return 'raw' in request && 'headers' in request.raw ? request.raw : (request as IncomingMessage);
}

export function announcesBody({ headers }: IncomingMessage): boolean {
  return Number(headers['content-length']) > 0 || headers['transfer-encoding'] !== undefined;
}

export function rawResponse(response: PlatformResponse): ServerResponse {
  return 'raw' in response ? response.raw : response;
}

export function appendCookie(response: PlatformResponse, cookie: string): void {
  if ('raw' in response) response.header('set-cookie', cookie);
  else response.appendHeader('set-cookie', cookie);
}

export function inputOf({ params, query, body }: PlatformRequest): OperationInput {
  return { params: { ...params } as OperationInput['params'], query: { ...query }, body, args: [] };
}

/** The standard for `Idempotency-Key` puts its value in quotes, and most clients do not. */
export function headerOf({ headers }: IncomingMessage, name: string): string | undefined {
  return headers[name]?.toString().replace(/^"(.*)"$/, '$1') || undefined;
}
