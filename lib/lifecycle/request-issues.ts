import { STATUS_CODES } from 'node:http';
import { snakeCase } from '../plan/column-names.js';
import type { IssueInput } from '../plan/issue.js';
import { isRecord, jsonText, searchableText, type Json } from '../plan/json.js';
import { keepingDeepAsText } from '../plan/nesting.js';
import { EchoedSecrets } from '../plan/redact/echoed-secrets.js';
import { shorten, shortenText } from '../plan/shorten.js';
import { fieldErrorsIn, stringsIn, type FieldError } from './error-fields.js';

const MAX_ISSUES = 100;
const MAX_MESSAGE = 2000;
/** The bytes of `details` in all of a refusal's issues together. */
const MAX_DETAILS = 16 * 1024;

/**
 * The issues that a 4xx stands for. Their words come from `sent`, the body that a direct call would have got, since an
 * exception filter may keep what was `thrown` to itself. `validated` is what the validation pipes found, and `request`
 * has the credentials that must not be echoed.
 */
export function requestIssues(
  status: number,
  thrown: unknown,
  sent: unknown = thrown,
  validated: readonly FieldError[] = [],
  request?: unknown,
): IssueInput[] {
  if (status < 400 || status >= 500) return [];
  const body = asJson(sent);
  const name = STATUS_CODES[status] ?? `Status ${status}`;
  const code = textIn([thrown, body], 'code', 'errorCode') ?? snakeCase(name);
  const isSent = searchIn(body);
  const ownWords = (key: string): string | undefined => {
    const texts = stringsIn(isRecord(thrown) ? thrown[key] : key === 'message' && thrown);
    return texts.length > 0 && texts.slice(0, MAX_ISSUES).every(isSent) ? texts.join('; ') : undefined;
  };
  const message = ownWords('message') ?? messageOf(body) ?? name;
  const repair = ownWords('repair') ?? textIn([body], 'repair');
  // In what a filter sends, `path` is usually the URL.
  const path = isRecord(thrown) && typeof thrown.path === 'string' ? thrown.path : '';
  const fields = fieldsOf(validated, body, thrown) ?? [{ path, messages: [message] }];

  const secrets = new EchoedSecrets(request);
  const safe = (text: string): string => shortenText(secrets.text(text), MAX_MESSAGE);
  const details = shorten(secrets.value(body), MAX_DETAILS);
  const withDetails = body === null ? 0 : Math.floor(MAX_DETAILS / Buffer.byteLength(jsonText(details)));
  return fields.slice(0, MAX_ISSUES).map((field, at) => ({
    code: field.code ?? code,
    message: safe(field.messages.join('; ')),
    path: safe(field.path) || null,
    repair: repair ? safe(repair) : null,
    ...(at < withDetails && { details }),
  }));
}

/** The body of an `HttpException`, from whichever copy of Nest it comes, with the `errorCode` of Nest 12. */
export function thrownBody(exception: unknown): unknown {
  if (!isRecord(exception) || typeof exception.getResponse !== 'function') return undefined;
  const [body, { errorCode }] = [exception.getResponse() as unknown, exception];
  if (typeof errorCode !== 'string') return body;
  return { errorCode, ...(isRecord(body) ? body : { message: body }) };
}

/**
 * The errors by field. A pipe's own have the most exact paths, so they are used where the body repeats their messages.
 * They are also used behind a filter that lists no fields, but not if the pipe's `exceptionFactory` left them out.
 */
function fieldsOf(validated: readonly FieldError[], body: Json, thrown: unknown): FieldError[] | undefined {
  const repeatedIn = (value: unknown): FieldError[] => {
    const isRepeated = searchIn(value);
    return validated
      .slice(0, MAX_ISSUES)
      .map(({ path, messages }) => ({ path, messages: messages.filter(isRepeated) }))
      .filter(({ messages }) => messages.length > 0);
  };
  const listed = fieldErrorsIn(body);
  const codes = new Map(listed.map(({ path, code }) => [path, code]));
  const repeated = repeatedIn(body).map((field) => ({ ...field, code: codes.get(field.path) }));
  const candidates = [repeated.length >= listed.length ? repeated : listed, repeatedIn(thrown)];
  return candidates.find((fields) => fields.length > 0);
}

function messageOf(body: Json): string | undefined {
  // A page of HTML is no message.
  if (typeof body === 'string') return /^\s*(<|$)/.test(body) ? undefined : body;
  return textIn([body], 'message', 'detail', 'title', 'error');
}

/** The first text under one of these keys, in one of the bodies or in a body that one wraps. */
function textIn(bodies: readonly unknown[], ...keys: string[]): string | undefined {
  return bodies
    .filter(isRecord)
    .flatMap((body) => [body, body.error, body.message].filter(isRecord))
    .flatMap((body) => keys.map((key) => stringsIn(body[key]).join('; ')))
    .find(Boolean);
}

/** A test for whether a text occurs anywhere in the value. */
function searchIn(value: unknown): (text: string) => boolean {
  const whole = searchableText(value);
  return (text) => whole.includes(JSON.stringify(text).slice(1, -1));
}

/** A provider's method may throw a body that JSON cannot hold. */
function asJson(body: unknown): Json {
  try {
    return keepingDeepAsText(jsonText(body));
  } catch {
    return null;
  }
}
