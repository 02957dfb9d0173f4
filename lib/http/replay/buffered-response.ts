import type { IncomingHttpHeaders, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import { outsideScope } from '../../scope/context.js';
import type { RawResponse } from '../responses.js';

const END_EVENTS = ['finish', 'close'];

type Listener = (...args: unknown[]) => unknown;

/**
 * Keeps what a handler sends from the middleware around it. The handler can then answer once in each try at an
 * execution, while middleware sees one request with one answer.
 */
export class BufferedResponse {
  /** The response as middleware and guards left it. */
  readonly #methods: PropertyDescriptorMap;
  readonly #headers: OutgoingHttpHeaders;
  readonly #listeners = new Set<unknown>();

  constructor(private readonly response: ServerResponse) {
    this.#methods = methodsOf(response);
    this.#headers = structuredClone({ ...response.getHeaders() });
    for (const event of END_EVENTS) {
      for (const listener of response.rawListeners(event) as Listener[]) {
        // Middleware runs as for any request, also the part of it that waits for the response to end.
        const outside: Listener = (...args) => outsideScope(() => listener.apply(response, args));
        response.off(event, listener).on(event, outside);
        this.#listeners.add(outside);
      }
    }
  }

  /** Starts with a blank answer, and resolves when the handler has ended it. */
  collect(): Promise<RawResponse> {
    const { response } = this;
    this.#reset(this.#headers);
    const chunks: Buffer[] = [];
    const state = { headersSent: false, writableEnded: false };
    const write = (...args: unknown[]): boolean => {
      const [chunk, encoding] = args;
      if (typeof chunk === 'string')
        chunks.push(Buffer.from(chunk, typeof encoding === 'string' ? (encoding as BufferEncoding) : 'utf8'));
      else if (ArrayBuffer.isView(chunk)) chunks.push(Buffer.from(chunk as Uint8Array));
      const callback = args.find((argument) => typeof argument === 'function');
      if (callback) process.nextTick(callback);
      return (state.headersSent = true);
    };
    const writeHead = (status: number, ...rest: unknown[]): ServerResponse => {
      response.statusCode = status;
      for (const [name, value] of headerPairs(rest.find((argument) => typeof argument === 'object')))
        response.setHeader(name, value);
      state.headersSent = true;
      return response;
    };

    return new Promise((resolve) => {
      const end = (...args: unknown[]): ServerResponse => {
        if (state.writableEnded) return response;
        state.writableEnded = write(...args);
        const { statusCode: status } = response;
        const body = status === 204 || status === 304 ? Buffer.alloc(0) : Buffer.concat(chunks);
        const answer = { status, headers: asReceived(response.getHeaders()), body };
        process.nextTick(() => {
          for (const listener of this.#takeHandlerListeners()) listener.call(response);
          resolve(answer);
        });
        return response;
      };
      Object.assign(response, { write, writeHead, end, flushHeaders: write });
      for (const name of ['headersSent', 'writableEnded'] as const)
        Object.defineProperty(response, name, { get: () => state[name], configurable: true });
    });
  }

  /** Sends an answer for real, through the middleware. Without headers, it has those that middleware set. */
  send({ status, headers, body }: Pick<RawResponse, 'status'> & Partial<RawResponse>): void {
    this.#reset(headers ?? this.#headers);
    this.response.statusCode = status;
    outsideScope(() => this.response.end(body));
  }

  #reset(headers: OutgoingHttpHeaders): void {
    const { response } = this;
    for (const name of [...Object.keys(methodsOf(response)), 'headersSent', 'writableEnded'])
      Reflect.deleteProperty(response, name);
    Object.defineProperties(response, this.#methods);
    this.#takeHandlerListeners();
    // Middleware may have sent the headers itself.
    if (response.headersSent) return;
    for (const name of response.getHeaderNames()) if (!(name in headers)) response.removeHeader(name);
    for (const [name, value] of headerPairs(structuredClone(headers))) response.setHeader(name, value);
  }

  #takeHandlerListeners(): Listener[] {
    return END_EVENTS.flatMap((event) => {
      const added = (this.response.rawListeners(event) as Listener[]).filter(
        (listener) => !this.#listeners.has(listener),
      );
      for (const listener of added) this.response.off(event, listener);
      return added;
    });
  }
}

/** The methods that have been put on the response itself, as middleware does to wrap `end`. */
function methodsOf(response: ServerResponse): PropertyDescriptorMap {
  const own = Object.entries(Object.getOwnPropertyDescriptors(response));
  return Object.fromEntries(own.filter(([, { value }]) => typeof value === 'function'));
}

/** `writeHead` takes an object, a list of pairs, or names and values in one list. */
function headerPairs(headers: unknown): [string, string | string[]][] {
  const flat = Array.isArray(headers)
    ? (headers.flat(Array.isArray(headers[0]) ? 1 : 0) as unknown[])
    : Object.entries(headers ?? {}).flat();
  return flat.flatMap((name, at) =>
    at % 2 === 0 && flat[at + 1] !== undefined ? [[name, flat[at + 1]] as [string, string | string[]]] : [],
  );
}

/** Headers as a client would get them. */
function asReceived(headers: OutgoingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(
    Object.entries(headers).map(([name, value]) => {
      const values = [value].flat().map(String);
      return [name, name === 'set-cookie' ? values : values.join(', ')];
    }),
  );
}
