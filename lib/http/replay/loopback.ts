import { createServer, request, type IncomingMessage, type RequestOptions, type Server } from 'node:http';
import type { Socket } from 'node:net';
import { duplexPair, type Writable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type { RawResponse } from '../responses.js';

/** What guards and proxies' trust rules read from a socket. */
const SOCKET_FACTS = [
  'remoteAddress',
  'remotePort',
  'remoteFamily',
  'localAddress',
  'localPort',
  'encrypted',
  'authorized',
] as const;

/** A body that is written while the app reads it. */
export interface StreamedBody {
  /** In bytes, if it is known. */
  readonly length: number | undefined;
  /** Called whenever more of the body has been written. */
  onChunk?: () => void;
  /** `isDiscarded` tells whether the app is throwing away what it is sent, as Express does before it answers 413. */
  writeTo(request: Writable, isDiscarded: () => boolean): void;
}

/** Is given the app's side of a request before the app is. */
type Watcher = (incoming: IncomingMessage) => void;

export interface Exchange {
  /** The server's end of the connection, which is the request's `socket`. */
  readonly socket: object;
  readonly response: Promise<RawResponse>;
  close(): void;
}

/** Sends requests through an app's whole HTTP pipeline, over sockets in memory. */
export class Loopback {
  /** Only parses HTTP for the app, whose own server may speak TLS or HTTP/2, and need not be listening. */
  readonly #parser: Server;
  /** The app's side of each exchange, by its socket. */
  readonly #received = new WeakMap<object, IncomingMessage>();
  readonly #watchers = new WeakMap<object, Watcher>();

  constructor(app: Pick<Server, 'emit'>) {
    this.#parser = createServer(
      { maxHeaderSize: 2 ** 20, requireHostHeader: false },
      (incoming, outgoing) => {
        this.#received.set(incoming.socket, incoming);
        this.#watchers.get(incoming.socket)?.(incoming);
        app.emit('request', incoming, outgoing);
      },
    );
  }

  /** The request appears to come from where `origin` did. */
  send(
    options: RequestOptions,
    body: Buffer | StreamedBody,
    origin: IncomingMessage,
    watcher?: Watcher,
  ): Exchange {
    const [client, server] = duplexPair();
    if (watcher) this.#watchers.set(server, watcher);
    const real = origin.socket as Socket &
      Record<(typeof SOCKET_FACTS)[number], unknown> & { getPeerCertificate?: () => unknown };
    const chain = (): unknown => server;
    Object.assign(server, Object.fromEntries(SOCKET_FACTS.map((name) => [name, real[name]])), {
      getPeerCertificate: real.getPeerCertificate?.bind(real),
      setTimeout: chain,
      setNoDelay: chain,
      setKeepAlive: chain,
    });
    server.once('close', () => client.push(null));
    this.#parser.emit('connection', server);

    const response = new Promise<RawResponse>((resolve, reject) => {
      const onAnswer = (answer: IncomingMessage): void => {
        const { statusCode, headers } = answer;
        buffer(answer).then((bytes) => resolve({ status: statusCode!, headers, body: bytes }), reject);
      };
      const overPair = { setHost: false, maxHeaderSize: 2 ** 20, createConnection: () => client as Socket };
      const outgoing = request({ ...options, ...overPair }, onAnswer).on('error', reject);
      if (Buffer.isBuffer(body)) return void outgoing.end(body);
      // Middleware may refuse the request before any of its body has come.
      outgoing.flushHeaders();
      body.writeTo(outgoing, () => isDiscarding(this.#received.get(server)));
    });
    return {
      socket: server,
      response,
      close: () => [client, server].forEach((end) => end.destroy()),
    };
  }
}

function isDiscarding(incoming: IncomingMessage | undefined): boolean {
  return incoming?.readableFlowing === true && incoming.listenerCount('data') === 0;
}
