import { isRecord } from '../plan/json.js';
import { PlanError, type Problem } from '../plan/problem.js';
import { ClientError } from './client-error.js';
import { pause } from './pause.js';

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

interface Message extends CallOptions {
  readonly headers?: HeaderValues;
  readonly body?: unknown;
  /** A field that the answer must have, which tells it from a sign-in page or another route's answer. */
  readonly expects?: string;
}

type Received = Readonly<{ response: Response; body: unknown }>;
type TryResult = Received | Readonly<{ response?: undefined; cause: unknown }>;

const TRANSIENT = new Set([429, 502, 503, 504]);
const FIRST_PAUSE = 200;
const LONGEST_PAUSE = 60_000;

/** Sends a request that is safe to repeat, until it is answered or the retries are used up. */
export async function send<Body>(
  options: TransportOptions,
  method: string,
  url: URL,
  message: Message,
): Promise<Body> {
  const { retries = 3 } = options;
  const name = `${method} ${url.pathname}`;
  const body = JSON.stringify(message.body) as string | undefined;
  for (let retry = 0; ; retry++) {
    const headers = await headersFor(options, message);
    const outcome = await exchange(options, url, { method, headers, body }, message.signal);
    const wait = retry < retries ? pauseAfter(outcome, retry) : Infinity;
    if (wait <= LONGEST_PAUSE) await pause(wait, message.signal);
    else if (outcome.response) return accept(name, outcome, message.expects) as Body;
    else
      throw new ClientError(`${name} got no response, and may have taken effect. Sending it again is safe.`, {
        code: 'no_response',
        cause: outcome.cause,
      });
  }
}

async function headersFor({ headers: own }: TransportOptions, message: Message): Promise<Headers> {
  const headers = new Headers({ accept: 'application/json' });
  if (message.body !== undefined) headers.set('content-type', 'application/json');
  for (const given of [typeof own === 'function' ? await own() : own, message.headers])
    for (const [name, value] of Object.entries(given ?? {})) headers.set(name, value);
  return headers;
}

async function exchange(
  { fetch = globalThis.fetch, timeout = 60_000 }: TransportOptions,
  url: URL,
  init: RequestInit,
  cancel: AbortSignal | undefined,
): Promise<TryResult> {
  // A request that fetch would refuse, such as a GET with a body, must not pass for a lost response.
  const { url: href } = new Request(url, init);
  const deadline = new AbortController();
  const timer = setTimeout(
    () => deadline.abort(new Error(`No answer in ${timeout} ms.`)),
    Math.min(timeout, 2 ** 31 - 1),
  );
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

/** Infinity when a repeat would get the same answer. */
function pauseAfter({ response }: TryResult, retry: number): number {
  if (response && !TRANSIENT.has(response.status)) return Infinity;
  const header = response?.headers.get('retry-after') ?? '';
  const asked = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  const backoff = Math.min(FIRST_PAUSE * 2 ** retry, LONGEST_PAUSE) * (0.5 + Math.random() / 2);
  return Math.max(asked || 0, backoff);
}

function accept(
  name: string,
  { response: { ok, status }, body }: Received,
  expects: string | undefined,
): unknown {
  if (ok && (expects === undefined || (isRecord(body) && expects in body))) return body;
  if (status < 400)
    throw new ClientError(
      `${name} answered with ${ok ? 'something other than was asked for' : 'a redirect, which is not followed'}. Check baseUrl, the path and the credentials.`,
      { code: 'unexpected_response', status, body },
    );
  if (isRecord(body) && String(body.type).startsWith('urn:nestjs-plannable:'))
    throw new PlanError(body as unknown as Problem);
  const hint = status === 404 ? ' If the route exists, check that baseUrl has the global prefix.' : '';
  throw new ClientError(
    `${name} was refused with status ${status}. The error's body has the answer.${hint}`,
    {
      code: 'request_refused',
      status,
      body,
    },
  );
}
