import { ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import { patch } from '../patch.js';
import { guardingScope } from './exemptions.js';
import { failCallback } from './fail-callback.js';
import { peerOfSocket } from './peer.js';
import { permissionToReach } from './permission.js';

type ResponseMethod = (this: ServerResponse, ...args: unknown[]) => unknown;

/**
 * Stops writes to another request's response, such as an event stream or a long poll. Stopped only at its socket, the
 * response would take its headers or its end for sent. A run's own response is in memory, and has no real socket.
 */
export function guardResponses(): void {
  for (const method of ['write', 'end', 'flushHeaders', 'destroy']) {
    patch<ResponseMethod>(ServerResponse.prototype, method, function (send, ...args) {
      const socket = guardingScope() && !this.writableEnded && (this.socket ?? this.req?.socket);
      const isOpen = socket instanceof Socket && !socket.destroyed;
      const permission = isOpen && permissionToReach('write', () => peerOfSocket(socket));
      if (!permission) return send.apply(this, args);
      permission
        // Its own request may have ended it in the meantime.
        .then(() => this.writableEnded || send.apply(this, args))
        .catch((error: unknown) => failCallback(args, error));
      return method === 'write' || this;
    });
  }
}
