import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { PreviewRequest } from '../../lifecycle/preview/preview-result.js';
import { searchableText } from '../../plan/json.js';
import { limitExceeded, type Limits } from '../../plan/limits.js';
import { refusal } from '../../plan/problem.js';
import type { PlatformRequest } from '../platform.js';

/** A request without its credentials. */
export type StoredRequest = Readonly<{
  method: string;
  url: string;
  headers: Readonly<Record<string, string | string[]>>;
  /** In base64, as it was sent. */
  body: string;
}>;

/** The headers that are stored with a plan. They say what is being asked, and not who is asking. */
export const REQUEST_HEADERS = [
  'host',
  'x-forwarded-host',
  'content-type',
  'content-encoding',
  'content-language',
  'accept',
  'accept-language',
  'if-match',
  'if-none-match',
  'if-unmodified-since',
  'idempotency-key',
];

/** Headers of the live request that are not replayed, since they describe its own connection, body or method. */
const NOT_REPLAYED =
  /^(:.*|connection|keep-alive|upgrade|te|expect|transfer-encoding|content-length|accept-encoding|x-(http-)?method(-override)?)$/;

export async function storeRequest(
  request: IncomingMessage,
  url: string,
  names: readonly string[],
  limits: Limits,
): Promise<StoredRequest> {
  if (/^\s*multipart\//i.test(request.headers['content-type'] ?? '')) {
    const repair = 'Upload the file first, then plan a request that refers to it.';
    throw refusal('unsupported_body', 'A multipart body cannot be previewed.', repair);
  }
  const headers: IncomingHttpHeaders = {
    host: request.headers[':authority'] as string | undefined,
    ...request.headers,
  };
  return {
    method: request.method!,
    url,
    headers: Object.fromEntries(
      names.flatMap((name) => (headers[name] === undefined ? [] : [[name, headers[name]]])),
    ),
    body: (await readBody(request, limits)).toString('base64'),
  };
}

export function toPreviewRequest(
  request: StoredRequest,
  { query, body, user }: PlatformRequest,
): PreviewRequest {
  const { 'idempotency-key': _key, ...headers } = request.headers;
  return {
    input: request,
    identity: { ...request, headers },
    text: searchableText([request.url, request.headers, query, body, user]),
  };
}

/** What was asked comes from the stored request, and who is asking from the live one. */
export function replayHeaders(
  stored: StoredRequest,
  live: IncomingMessage,
  names: readonly string[],
  length: number,
): OutgoingHttpHeaders {
  const credentials = Object.entries(live.headers).filter(
    ([name]) => !names.includes(name) && !NOT_REPLAYED.test(name),
  );
  return { ...Object.fromEntries(credentials), ...stored.headers, 'content-length': length };
}

async function readBody(request: IncomingMessage, limits: Limits): Promise<Buffer> {
  if (request.readableDidRead) {
    const repair = 'Remove the body parser that stands in front of the Nest app, or add it with app.use().';
    throw refusal('unsupported_body', 'The body was read before it reached Nest.', repair);
  }
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > limits.body) {
      const { message, repair } = limitExceeded(limits, 'body');
      throw refusal('body_too_large', message, repair);
    }
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
