import { isRecord } from '../plan/json.js';
import { isProblem, PlanError } from '../plan/problem.js';
import { ClientError } from './client-error.js';
import { sleep } from './sleep.js';

export type HeaderValues = Readonly<Record<string, string>>;

export interface TransportOptions {
  /** Credentials. A function is asked before each try, so that it can renew a token. */
  readonly headers?: HeaderValues | (() => HeaderValues | Promise<HeaderValues>);
  /** How often a request is repeated after a lost response or `busy`. Default 3. */
  readonly retries?: number;
  /** After how many milliseconds a response counts as lost. Default 60,000. */
  readonly timeout?: number;
  readonly fetch?: (url: string, init: RequestInit) => Promise<Response>;
}

export interface CallOptions {
  readonly signal?: AbortSignal;
}

interface RequestOptions extends CallOptions {
  readonly headers?: HeaderValues;
  readonly body?: unknown;
  /** A field that the response must have. Without it, the response is from a sign-in page or another route. */
  readonly expects?: string;
}

type Received = Readonly<{ response: Response; body: unknown }>;
type SendResult = Received | Readonly<{ response?: undefined; cause: unknown }>;

const TRANSIENT = new Set([429, 502, 503, 504]);
const FIRST_DELAY = 200;
const LONGEST_DELAY = 60_000;

/** Sends a request that is safe to repeat, until it is answered or the retries are used up. */
export async function send<Body>(
  options: TransportOptions,
  method: string,
  url: URL,
  request: RequestOptions,
): Promise<Body> {
  const { retries = 3 } = options;
  const name = `${method} ${url.pathname}`;
  const body = isForm(request.body) ? request.body : (JSON.stringify(request.body) as string | undefined);
  for (let retry = 0; ; retry++) {
    const headers = await headersFor(options, request);
    const outcome = await sendOnce(options, url, { method, headers, body }, request.signal);
    const wait = retry < retries ? retryDelay(outcome, retry) : Infinity;
    if (wait <= LONGEST_DELAY) await sleep(wait, request.signal);
    else if (outcome.response) return bodyOrThrow(name, outcome, request.expects) as Body;
    else
      throw new ClientError(`${name} got no response, and may have taken effect. Sending it again is safe.`, {
        code: 'no_response',
        cause: outcome.cause,
      });
  }
}

async function headersFor({ headers: own }: TransportOptions, request: RequestOptions): Promise<Headers> {
  const headers = new Headers({ accept: 'application/json' });
  if (request.body !== undefined) headers.set('content-type', 'application/json');
  for (const given of [typeof own === 'function' ? await own() : own, request.headers])
    for (const [name, value] of Object.entries(given ?? {})) headers.set(name, value);
  // Only fetch knows the boundary that belongs in a form's type.
  if (isForm(request.body)) headers.delete('content-type');
  return headers;
}

function isForm(body: unknown): body is FormData {
  return Object.prototype.toString.call(body) === '[object FormData]';
}

async function sendOnce(
  { fetch = globalThis.fetch, timeout = 60_000 }: TransportOptions,
  url: URL,
  init: RequestInit,
  cancel: AbortSignal | undefined,
): Promise<SendResult> {
  // A request that fetch would refuse, such as a GET with a body, must not pass for a lost response.
  const { url: href } = new Request(url, init);
  const deadline = new AbortController();
  const abort = (): void => deadline.abort(new Error(`No answer in ${timeout} ms.`));
  const timer = setTimeout(abort, Math.min(timeout, 2 ** 31 - 1));
  try {
    const signal = cancel ? AbortSignal.any([cancel, deadline.signal]) : deadline.signal;
    // Following a redirect would carry headers such as an API key to another origin.
    const response = await fetch(href, { ...init, signal, redirect: 'manual' });
    return { response, body: decode(response, await response.text()) };
  } catch (cause) {
    cancel?.throwIfAborted();
    return { cause };
  } finally {
    clearTimeout(timer);
  }
}

function decode({ headers }: Response, text: string): unknown {
  try {
    return /json/i.test(headers.get('content-type') ?? '') ? JSON.parse(text) : text;
  } catch {
    return text;
  }
}

/** Milliseconds to wait before the next try, or Infinity when a repeat would get the same response. */
function retryDelay({ response }: SendResult, retry: number): number {
  if (response && !TRANSIENT.has(response.status)) return Infinity;
  const header = response?.headers.get('retry-after') ?? '';
  const asked = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  const backoff = Math.min(FIRST_DELAY * 2 ** retry, LONGEST_DELAY) * (0.5 + Math.random() / 2);
  return Math.max(asked || 0, backoff);
}

function bodyOrThrow(name: string, { response, body }: Received, expects: string | undefined): unknown {
  const { ok, status } = response;
  if (ok && (expects === undefined || (isRecord(body) && expects in body))) return body;
  if (status < 400)
    throw new ClientError(
      `${name} answered with ${ok ? 'something other than was asked for' : 'a redirect, which is not followed'}. Check baseUrl, the path and the credentials.`,
      { code: 'unexpected_response', status, body },
    );
  if (isProblem(body)) throw new PlanError(body);
  const hint = status === 404 ? ' If the route exists, check that baseUrl has the global prefix.' : '';
  const message = `${name} was refused with status ${status}. The error's body has the answer.${hint}`;
  throw new ClientError(message, { code: 'request_refused', status, body });
}
