import { createHash } from 'node:crypto';
import type { IncomingHttpHeaders, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { PreviewRequest } from '../../lifecycle/preview/preview-result.js';
import { searchableText, type Json } from '../../plan/json.js';
import type { PlatformRequest } from '../platform.js';
import { headerKind } from './headers/header-kinds.js';
import { HeaderReads } from './headers/header-reads.js';
import { inferHeaders, type InferredHeaders } from './headers/inferred-headers.js';
import { boundaryOf, partsOf, textOf } from './multipart.js';

/** A request without its credentials. */
export type StoredRequest = Readonly<{
  method: string;
  url: string;
  headers: Readonly<Record<string, string | string[]>>;
  /** In base64, as it was sent. */
  body: string;
  /** Absent from a request that is being previewed, and from a plan of an earlier version. */
  inferred?: InferredHeaders;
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

/** The headers of a preview that are not stored by name, and what the app reads of them. */
type UnlistedHeaders = Readonly<{ given: readonly [string, string][]; reads: HeaderReads }>;

export function unlistedHeaders({ headers }: IncomingMessage, names: readonly string[]): UnlistedHeaders {
  const given = Object.entries(headers).filter(
    (header): header is [string, string] =>
      typeof header[1] === 'string' && !names.includes(header[0]) && !NOT_REPLAYED.test(header[0]),
  );
  return { given, reads: new HeaderReads() };
}

/** The copies of the body are made only when they are used, since a preview may have to wait for its turn. */
export function toPreviewRequest(
  head: RequestHead,
  chunks: readonly Buffer[],
  { query, body, user }: PlatformRequest,
  receivedAt: number,
  unlisted: UnlistedHeaders,
): PreviewRequest {
  const { 'idempotency-key': _key, ...headers } = head.headers;
  const withBody = (rest: RequestHead): StoredRequest => ({
    ...rest,
    get body(): string {
      return Buffer.concat(chunks).toString('base64');
    },
  });
  const boundary = boundaryOf(headers['content-type']);
  const parts = (): Buffer[] =>
    boundary ? partsOf(Buffer.concat(chunks), boundary) : [Buffer.concat(chunks)];
  // An upload has yet to be parsed, or has been parsed into streams and buffers.
  const content = (): unknown => (boundary || body === undefined ? parts().map(textOf) : body);
  let text: string | undefined;
  return {
    input: withBody(head),
    get identity(): Json {
      if (!boundary) return withBody({ ...head, headers });
      const digests = parts().map((part) => createHash('sha256').update(part).digest('base64'));
      return { ...head, headers: { ...headers, 'content-type': 'multipart' }, parts: digests };
    },
    get text(): string {
      return (text ??= searchableText([head.url, head.headers, query, content(), user]));
    },
    bytes:
      /json|urlencoded/i.test(String(head.headers['content-type'])) && !Buffer.isBuffer(body)
        ? undefined
        : () => Buffer.concat(chunks).toString('latin1'),
    receivedAt,
    *complete(capture, digest) {
      const { inferred, notes } = yield* inferHeaders(unlisted.given, unlisted.reads, capture, digest);
      return { input: withBody({ ...head, inferred }), notes };
    },
  };
}

/** What was asked comes from the stored request, and who is asking from the live one. */
export function replayHeaders(
  stored: RequestHead,
  live: IncomingMessage,
  names: readonly string[],
  length: number | undefined,
): OutgoingHttpHeaders {
  // A preference that the preview lacked is left out too, so that the app falls back as it did then.
  const isStored = (name: string): boolean =>
    names.includes(name) || (stored.inferred !== undefined && headerKind(name) === 'preference');
  const credentials = Object.entries(live.headers).filter(
    ([name]) => !isStored(name) && !NOT_REPLAYED.test(name),
  );
  const framing = length === undefined ? { 'transfer-encoding': 'chunked' } : { 'content-length': length };
  return { ...Object.fromEntries(credentials), ...stored.inferred?.values, ...stored.headers, ...framing };
}
