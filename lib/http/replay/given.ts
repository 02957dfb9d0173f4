import type { IncomingMessage } from 'node:http';
import { searchableText } from '../../plan/json.js';
import type { PlatformRequest } from '../platform.js';

/** Headers that name one request, and so differ between a preview and its execution, whoever sets them. */
const TRACING_HEADER =
  /(^|-)(request|correlation|trace|span)-?id$|^(traceparent|tracestate|b3|cf-ray|sentry-trace|x-cloud-trace-context|x-amz-cf-id|x-azure-ref|x-vercel-id)$/i;

/**
 * What a handler is given besides its input: the headers as they were sent, the user and the session, and what
 * middleware and guards have read. A token that middleware has made up, such as a request id, is in none of these.
 */
export function givenBeside(request: PlatformRequest, reads: readonly string[]): string {
  const { raw, user, session } = request as Partial<Record<'raw' | 'user' | 'session', unknown>>;
  const { rawHeaders = [] } = (raw ?? request) as Partial<IncomingMessage>;
  const values = rawHeaders.filter((_value, at) => at % 2 === 1 && !TRACING_HEADER.test(rawHeaders[at - 1]!));
  const logins = values.flatMap((value) =>
    /^basic /i.test(value) ? Buffer.from(value.slice('basic '.length), 'base64').toString() : [],
  );
  return [searchableText([values, logins, user, session]), ...reads].join('\n');
}
