import { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { outsideScope } from '../../scope/context.js';
import { patch } from '../patch.js';
import { guardingScope, isExempt } from './exemptions.js';
import { failCallback } from './fail-callback.js';
import { hasPeer, isAccepted, peerOfSocket } from './peer.js';
import { permissionToReach } from './permission.js';
import { hasQueue, holdWrites, queueWrite } from './write-queue.js';

type SocketMethod = (this: Socket, ...args: unknown[]) => unknown;

/**
 * Stops writes to open TCP, TLS and Unix sockets. They are stopped where they enter the socket, and not where they
 * leave it, since one caller's code often flushes what others have written.
 */
export function guardSockets(): void {
  for (const method of ['write', 'end']) {
    patch<SocketMethod>(Socket.prototype, method, function (send, ...args) {
      const permission = guardingScope() && permissionToSend(this, args[0], method === 'end');
      if (!permission && (!hasQueue(this) || this.destroyed)) return send.apply(this, args);
      if (permission && !isAccepted(this)) holdWrites(this, permission, (error) => close(this, error));
      queueWrite(
        this,
        permission,
        () => send.apply(this, args),
        (error) => failCallback(args, error),
      );
      // `false` would have a pipe wait for a `drain` that never comes.
      return method === 'end' ? this : true;
    });
  }

  patch<SocketMethod>(Socket.prototype, 'destroy', function (destroy, ...args) {
    // Node must still free a broken socket, and one whose timeout was set in a run that has since ended.
    const isKick = guardingScope()?.closed === false && !this.errored && isAccepted(this) && isGuarded(this);
    const permission = isKick && permissionToReach('disconnection', () => peerOfSocket(this));
    if (!permission) return destroy.apply(this, args);
    permission.catch((error: unknown) => failCallback(args, error));
    return this;
  });
}

function permissionToSend(socket: Socket, data: unknown, ends: boolean): Promise<void> | undefined {
  if (!isGuarded(socket)) return undefined;
  const hasData =
    (typeof data === 'string' || ArrayBuffer.isView(data)) && Buffer.byteLength(data as string) > 0;
  if (!hasData && !(ends && isAccepted(socket))) return undefined;
  return permissionToReach(hasData ? 'write' : 'disconnection', () => peerOfSocket(socket));
}

/** Standard output and the pipes of child processes have no peer. */
function isGuarded(socket: Socket): boolean {
  return !socket.destroyed && !isExempt(socket) && !('_isStdio' in socket) && hasPeer(socket);
}

/**
 * Closes a client's socket, once what others had written to it has been sent. Its listeners belong to the whole app,
 * so they run outside the scope, and the client can connect again.
 */
function close(socket: Socket, error: Error): void {
  const destroy = (): void => outsideScope(() => void socket.once('error', () => {}).destroy(error));
  if (socket.writableLength === 0) return destroy();
  outsideScope(() => {
    if (socket.writableEnded) return void socket.once('finish', destroy);
    // Writes complete in order. The socket's own method would queue this one behind the refusal.
    Duplex.prototype.write.call(socket, '', 'utf8', destroy);
    while (socket.writableCorked > 0) socket.uncork();
  });
}
