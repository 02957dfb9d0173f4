import { randomUUID } from 'node:crypto';
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import { ANONYMOUS } from '../../lifecycle/anonymous.js';
import type { CallerId } from '../../lifecycle/caller.js';
import type { HandlerAnswer, HeldRequest, Operation } from '../../lifecycle/operation.js';
import { requestIssues, thrownBody } from '../../lifecycle/request-issues.js';
import type { Services } from '../../lifecycle/services.js';
import type { OperationInput } from '../../plan/isolation.js';
import type { Reply } from '../../plan/plan.js';
import type { QuotaOwner } from '../../plan/quota.js';
import { inContext } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';
import { waitAtMost } from '../../scope/wait-at-most.js';
import { clientAddress } from '../client-address.js';
import {
  inputOf,
  rawRequest,
  rawResponse,
  requestOf,
  responseOf,
  type PlatformRequest,
} from '../platform.js';
import { requireCaller, type CallerOption } from '../request-caller.js';
import { PassedThrough, toReply, type RawResponse } from '../responses.js';
import { notPlannable } from '../routes.js';
import { BufferedResponse } from './buffered-response.js';
import { checkpoint } from './checkpoint.js';
import { ReplayDeadline } from './deadline.js';
import { fieldErrorsOf } from './field-errors.js';
import { givenBeside } from './given.js';
import type { HeaderReads } from './headers/header-reads.js';
import { changedHeaderRepair } from './headers/inferred-headers.js';
import type { Exchange, Loopback, StreamedBody } from './loopback.js';
import { PendingReplay, type Arrival } from './pending-replay.js';
import { redispatch } from './redispatch.js';
import { replayHeaders, type RequestHead } from './stored-request.js';
import { UnreadBody } from './unread-body.js';
import { Upload } from './upload.js';

/** How long middleware gets to send an answer on, as when it saves a session first. */
const MIDDLEWARE_WAIT = 10_000;

export interface ReplayOptions extends CallerOption {
  readonly services: Pick<Services, 'limits' | 'database'>;
  readonly loopback: Loopback;
  /** The headers that are stored with a plan. */
  readonly storedHeaders: readonly string[];
  readonly operationAt: (context: ExecutionContext) => Operation | undefined;
  /** The request-scoped providers and async stores that belong to a request. */
  readonly stateOf: (request: object) => unknown[];
  readonly isEntity: (instance: object) => boolean;
}

/**
 * Sends a request through the app's own middleware and guards, and holds it just short of its handler. Throws `busy` if
 * that takes more than `limits.duration`.
 */
export async function replay(
  options: ReplayOptions,
  stored: RequestHead,
  body: Buffer | StreamedBody,
  live: IncomingMessage,
  reads?: HeaderReads,
): Promise<HeldHttpRequest> {
  const pending = new PendingReplay();
  let upload: Upload | undefined;
  const headers = replayHeaders(stored, live, options.storedHeaders, body.length);
  const exchange = inContext(pending.context, () =>
    options.loopback.send({ method: stored.method, path: stored.url, headers }, body, live, (incoming) => {
      upload = Upload.of(incoming);
      reads?.watch(incoming.headers);
    }),
  );
  pending.attach(exchange.socket);

  const hold = (arrival: Arrival): HeldHttpRequest =>
    new HeldHttpRequest(options, pending, exchange, arrival);
  const deadline = new ReplayDeadline(options.services.limits.duration);
  // The time that a slow client takes to send its body is not the app's.
  if (!Buffer.isBuffer(body)) body.onChunk = () => deadline.restart();
  let held: HeldHttpRequest | undefined;
  try {
    const answered = exchange.response.then((response) => rejectEarlyAnswer(response, pending));
    held = hold(await deadline.race(pending.arrival, answered));
    held.upload = upload;
    await deadline.race(held.identify());
    held.differenceRepair = changedHeaderRepair(
      stored.inferred,
      live.headers,
      options.services.database.digest,
    );
    return held;
  } catch (error) {
    if (held) await held.close();
    else {
      // To middleware this is a client that hung up. If the guards pass after all, the request ends short of its handler.
      exchange.close();
      pending.arrival.then((late) => hold(late).close()).catch(() => undefined);
      await upload?.close();
    }
    throw error;
  } finally {
    deadline.cancel();
  }
}

/**
 * Middleware and guards run for real in a preview, and may reserve an `Idempotency-Key` or keep the answer under it.
 * So they get a throwaway key, and only the code that runs in the scope gets the caller's.
 */
export async function replayForPreview(
  options: ReplayOptions,
  stored: RequestHead,
  body: StreamedBody,
  live: IncomingMessage,
  reads: HeaderReads,
): Promise<HeldHttpRequest> {
  const key = stored.headers['idempotency-key'];
  if (typeof key !== 'string' || !key) return replay(options, stored, body, live, reads);
  const throwaway = randomUUID();
  const headers = { ...stored.headers, 'idempotency-key': throwaway };
  const held = await replay(options, { ...stored, headers }, body, live, reads);
  held.replaceText(throwaway, key);
  return held;
}

function rejectEarlyAnswer(sent: RawResponse, { dispatcher }: PendingReplay): never {
  const { response = sent, refusal } = dispatcher?.judge(sent) ?? {};
  throw refusal ?? (response.status >= 300 ? new PassedThrough(response) : notPlannable());
}

class HeldHttpRequest implements HeldRequest {
  operation!: Operation;
  caller!: string;
  callerId!: CallerId;
  countedAs!: QuotaOwner;
  differenceRepair: string | undefined;
  readonly request: PlatformRequest;
  /** What middleware and guards have set, such as CORS and rate-limit headers. None of it is the handler's. */
  readonly headers: OutgoingHttpHeaders;
  /** The cookies of the answer that middleware was given. A `Reply` is stored and shown, so it never has them. */
  cookies: readonly string[] = [];
  upload: Upload | undefined;
  readonly #response: BufferedResponse;
  #answer: RawResponse | undefined;
  #unreadBody: UnreadBody | undefined;
  #restore: (() => void) | undefined;
  #undoReplacement: (() => void) | undefined;

  constructor(
    private readonly options: ReplayOptions,
    private readonly pending: PendingReplay,
    private readonly exchange: Exchange,
    private readonly arrival: Arrival,
  ) {
    const response = responseOf(arrival.context);
    this.request = requestOf(arrival.context);
    this.headers = structuredClone({ ...response.getHeaders() });
    this.#response = new BufferedResponse(rawResponse(response));
  }

  get input(): OperationInput {
    return this.pending.dispatcher?.subject.input ?? inputOf(this.request);
  }

  get injected(): object {
    return this.pending.dispatcher?.context ?? this.request;
  }

  /** A dispatcher's caches, such as DataLoaders, may be anywhere, so only a new request is sure to have none. */
  get runsOnce(): boolean {
    return this.pending.dispatcher !== undefined;
  }

  given(): string {
    return givenBeside(this.request, this.pending.context.connections?.reads ?? []);
  }

  async identify(): Promise<void> {
    const { dispatcher } = this.pending;
    const operation = dispatcher?.subject.operation ?? this.options.operationAt(this.arrival.context);
    if (!operation) throw notPlannable();
    this.operation = operation;
    const { anonymous } = operation.options;
    this.callerId = anonymous ? ANONYMOUS : await requireCaller(this.options, this.request, operation);
    this.caller = String(this.callerId);
    this.countedAs = anonymous ? { address: clientAddress(this.request.ip) } : this.caller;
    dispatcher?.identified(this.callerId);
  }

  /** An execution may run the handler several times, each on the request as the guards left it. */
  async run(scope: Scope): Promise<HandlerAnswer> {
    const { pending, exchange, arrival } = this;
    const isRepeat = pending.hasRun;
    if (!isRepeat) this.#unreadBody = await UnreadBody.of(rawRequest(this.request));
    this.#unreadBody?.rewind();
    await this.upload?.storeIn(scope);
    if (scope.mode === 'execute') this.#restore ??= checkpoint(this.#holders(), this.options.isEntity);
    this.#answer = undefined;
    const collected = this.#response.collect();
    pending.start(scope);
    const repeated = isRepeat && arrival.resource.runInAsyncScope(() => redispatch(arrival.context));
    // The exchange ends early only if the handler breaks the connection, or middleware answers in its place.
    const redispatched = repeated ? [repeated.then(() => collected)] : [];
    this.#answer = await Promise.race([collected, exchange.response, ...redispatched]);
    if (this.#answer.status < 400) this.upload?.listIn(scope);
    return this.#answerOf(this.#answer, scope);
  }

  /** Replaces a text in the request's headers, and wherever middleware has copied it, until the request is closed. */
  replaceText(text: string, replacement: string): void {
    const holders = [rawRequest(this.request).headers, ...this.#holders()];
    const replace = (from: string, to: string): void => {
      for (const holder of holders)
        for (const [name, value] of Object.entries(holder)) if (value === from) Reflect.set(holder, name, to);
    };
    replace(text, replacement);
    this.#undoReplacement = () => replace(replacement, text);
  }

  reset(): void {
    this.#restore?.();
  }

  async close({ sendAnswer = false } = {}): Promise<Reply | undefined> {
    if (!this.pending.hasRun) await this.#abandon();
    const answer = this.#answer;
    if (!sendAnswer) this.reset();
    this.#undoReplacement?.();
    // Middleware must not take a request for a success when nothing came of it.
    const told = answer && (sendAnswer || answer.status >= 400) ? answer : { status: 409 };
    // A tracer looks for the span to end in the async context that its middleware set up.
    this.arrival.resource.runInAsyncScope(() => this.#response.send(told));
    let sent = answer;
    const keep = (response: RawResponse): void => void (sent = response);
    const received = this.exchange.response.then(keep, () => {});
    await waitAtMost(MIDDLEWARE_WAIT, received);
    this.exchange.close();
    await this.upload?.close();
    if (!sendAnswer || !sent) return undefined;
    this.cookies = sent.headers['set-cookie'] ?? [];
    return toReply(sent);
  }

  /** A dispatcher's server, such as Apollo with its plugins, must see each request end. Its answer is dropped. */
  async #abandon(): Promise<void> {
    if (!this.pending.dispatcher) return;
    const collected = this.#response.collect();
    this.pending.dispatcher.abandon();
    await waitAtMost(MIDDLEWARE_WAIT, collected);
  }

  /** The objects in which middleware and guards keep what they know of this request. */
  #holders(): object[] {
    const { request, options, arrival } = this;
    const response = responseOf(arrival.context);
    return [
      ...new Set<unknown>([request, rawRequest(request), Reflect.get(request, 'session')]),
      'raw' in response ? response : Reflect.get(response, 'locals'),
      ...arrival.resource.runInAsyncScope(() => options.stateOf(request)),
    ].filter((holder) => typeof holder === 'object' && holder !== null);
  }

  #answerOf(sent: RawResponse, scope: Scope): HandlerAnswer {
    const verdict = this.pending.dispatcher?.judge(sent, scope);
    const response = verdict?.response ?? sent;
    const reply = toReply(response);
    const thrown = thrownBody(this.pending.exception);
    const given = [this.input, rawRequest(this.request).headers];
    const issues =
      verdict?.issues ?? requestIssues(reply.status, thrown, reply.body, fieldErrorsOf(scope), given);
    // Nothing is committed with a refusal, so the handler's cookies stay behind.
    const headers = { ...response.headers, 'set-cookie': this.headers['set-cookie'] as string[] | undefined };
    const failure = reply.status >= 400 ? new PassedThrough({ ...response, headers }) : undefined;
    return { reply, issues, failure: verdict?.refusal ?? failure };
  }
}
