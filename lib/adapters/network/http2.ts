import { connect, type ClientHttp2Session } from 'node:http2';
import { Duplex, duplexPair } from 'node:stream';
import { isCausedByRefusal } from '../../scope/refusal-cause.js';
import { patch } from '../patch.js';
import { peerOfSocket } from './peer.js';
import { undeclaredEffect } from './undeclared-effect.js';

type SessionMethod = (this: ClientHttp2Session, ...args: unknown[]) => unknown;

/** An open HTTP/2 session writes past its socket, so its requests are stopped one by one. */
export function guardHttp2(): void {
  // Node does not export the class. This session is in memory, and reaches no host.
  const sample = connect('http://localhost', { createConnection: () => duplexPair()[0] });
  sample.on('error', () => {});
  const prototype = Object.getPrototypeOf(sample) as object;
  sample.destroy();

  patch<SessionMethod>(prototype, 'request', function (request, ...args) {
    const refusal = !this.destroyed && undeclaredEffect('request', () => peerOfSocket(this.socket));
    return refusal ? failingStream(refusal) : request.apply(this, args);
  });

  patch<SessionMethod>(prototype, 'emit', function (emit, ...args) {
    const unheard = args[0] === 'error' && this.listenerCount('error') === 0;
    return unheard && isCausedByRefusal(args[1]) ? false : emit.apply(this, args);
  });
}

function failingStream(error: Error): Duplex {
  const stream = new Duplex({ read() {}, write() {} }).on('error', () => {});
  setImmediate(() => stream.destroy(error));
  return Object.assign(stream, { close() {}, setTimeout() {} });
}
