import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { PreviewRequest } from '../../lifecycle/preview/preview-result.js';
import { searchableText } from '../../plan/json.js';
import type { PlatformRequest } from '../platform.js';

/** A request without its credentials. */
export type StoredRequest = Readonly<{
  method: string;
  url: string;
  headers: Readonly<Record<string, string | string[]>>;
  /** In base64, as it was sent. */
  body: string;
}>;

export type RequestHead = Omit<StoredRequest, 'body'>;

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

export function requestHead(request: IncomingMessage, url: string, names: readonly string[]): RequestHead {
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
  };
}

/** The copies of the body are made only when they are used, since a preview may have to wait for its turn. */
export function toPreviewRequest(
  head: RequestHead,
  chunks: readonly Buffer[],
  { query, body, user }: PlatformRequest,
  receivedAt: number,
): PreviewRequest {
  const { 'idempotency-key': _key, ...headers } = head.headers;
  const withBody = (rest: RequestHead): StoredRequest => ({
    ...rest,
    get body(): string {
      return Buffer.concat(chunks).toString('base64');
    },
  });
  let text: string | undefined;
  return {
    input: withBody(head),
    identity: withBody({ ...head, headers }),
    get text(): string {
      return (text ??= searchableText([head.url, head.headers, query, body, user]));
    },
    receivedAt,
  };
}

/** What was asked comes from the stored request, and who is asking from the live one. */
export function replayHeaders(
  stored: RequestHead,
  live: IncomingMessage,
  names: readonly string[],
  length: number | undefined,
): OutgoingHttpHeaders {
  const credentials = Object.entries(live.headers).filter(
    ([name]) => !names.includes(name) && !NOT_REPLAYED.test(name),
  );
  const framing = length === undefined ? { 'transfer-encoding': 'chunked' } : { 'content-length': length };
  return { ...Object.fromEntries(credentials), ...stored.headers, ...framing };
}
