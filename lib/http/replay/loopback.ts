import { createServer, request, type IncomingMessage, type RequestOptions, type Server } from 'node:http';
import type { Socket } from 'node:net';
import { duplexPair } from 'node:stream';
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

  constructor(app: Pick<Server, 'emit'>) {
    this.#parser = createServer({ maxHeaderSize: 2 ** 20, requireHostHeader: false }, (incoming, outgoing) =>
      app.emit('request', incoming, outgoing),
    );
  }

  /** The request appears to come from where `origin` did. */
  send(options: RequestOptions, body: Buffer, origin: IncomingMessage): Exchange {
    const [client, server] = duplexPair();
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
      request({ ...options, ...overPair }, onAnswer)
        .on('error', reject)
        .end(body);
    });
    return { socket: server, response, close: () => [client, server].forEach((end) => end.destroy()) };
  }
}
