import { connect, type ClientHttp2Session, type Http2Stream } from 'node:http2';
import { Duplex, duplexPair } from 'node:stream';
import { outsideScope } from '../../scope/context.js';
import { patch } from '../patch.js';
import { undeclaredEffect } from '../undeclared-effect.js';
import { ignoreUnheardRefusals } from '../unheard-refusals.js';
import { guardingScope } from './exemptions.js';
import { failCallback } from './fail-callback.js';
import { describePeer, isAllowed, peerOfSocket } from './peer.js';
import { permissionToReach } from './permission.js';

type SessionMethod = (this: ClientHttp2Session, ...args: unknown[]) => unknown;
type StreamMethod = (this: Http2Stream, ...args: unknown[]) => unknown;

/** An open HTTP/2 session writes past its socket, so its requests are stopped one by one. */
export function guardHttp2(): void {
  // Node does not export the class. This session is in memory, and reaches no host.
  const sample = connect('http://localhost', { createConnection: () => duplexPair()[0] });
  sample.on('error', () => {});
  const prototype = Object.getPrototypeOf(sample) as object;
  const stream = sample.request().on('error', () => {});
  guardStreams(Object.getPrototypeOf(Object.getPrototypeOf(stream)) as object);
  sample.destroy();

  patch<SessionMethod>(prototype, 'request', function (request, ...args) {
    const scope = guardingScope();
    const peer = scope && !this.destroyed && peerOfSocket(this.socket);
    if (!peer || isAllowed(scope.app.allowHosts, peer)) return request.apply(this, args);
    return failingStream(undeclaredEffect(scope, 'request', describePeer(peer)));
  });

  ignoreUnheardRefusals(prototype);
}

/** Stops writes to streams that were already open. A client's stream is closed, and its session stays open. */
function guardStreams(prototype: object): void {
  for (const method of ['write', 'end']) {
    patch<StreamMethod>(prototype, method, function (send, ...args) {
      const session = guardingScope() && !this.writableEnded && this.session;
      const permission =
        session && !session.destroyed && permissionToReach('write', () => peerOfSocket(session.socket));
      if (!permission) return send.apply(this, args);
      permission
        .then(() => this.writableEnded || send.apply(this, args))
        .catch((error: Error) => {
          failCallback(args, error);
          if (!('respond' in this)) outsideScope(() => this.once('error', () => {}).destroy(error));
        });
      return method === 'end' ? this : true;
    });
  }
}

function failingStream(error: Error): Duplex {
  const stream = new Duplex({ read() {}, write() {} }).on('error', () => {});
  setImmediate(() => stream.destroy(error));
  return Object.assign(stream, { close() {}, setTimeout() {} });
}
