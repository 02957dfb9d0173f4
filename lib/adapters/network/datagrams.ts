import { AsyncResource } from 'node:async_hooks';
import { Socket } from 'node:dgram';
import { setImmediate } from 'node:timers';
import { outsideScope } from '../../scope/context.js';
import { patch } from '../patch.js';
import { guardingScope } from './exemptions.js';
import { failCallback } from './fail-callback.js';
import type { Peer } from './peer.js';
import { permissionToReach } from './permission.js';

type SocketMethod = (this: Socket, ...args: unknown[]) => void;

/** The host that each socket was connected to, as the app named it. */
const hosts = new WeakMap<Socket, unknown>();

/** Stops UDP messages. The socket stays open: UDP keeps no order for replies to fall out of, and nothing would reopen it. */
export function guardDatagrams(): void {
  patch<SocketMethod>(Socket.prototype, 'connect', function (connect, ...args) {
    hosts.set(this, args[1]);
    connect.apply(this, args);
  });

  patch<SocketMethod>(Socket.prototype, 'send', function (send, ...args) {
    if (!guardingScope()) return send.apply(this, args);
    const permission = permissionToReach('datagram', () => destination(this, args));
    if (permission)
      return void permission.then(() => send.apply(this, args)).catch((error) => fail(this, args, error));
    // A first message binds the socket, and Node then sends everyone's waiting messages in this async context.
    const bound = args.map((arg) =>
      typeof arg === 'function' ? AsyncResource.bind(arg as () => void) : arg,
    );
    outsideScope(() => send.apply(this, bound));
  });
}

/** Reports the error as Node reports a host that it cannot find. */
function fail(socket: Socket, args: unknown[], error: unknown): void {
  if (failCallback(args, error)) return;
  setImmediate(() => socket.listenerCount('error') > 0 && socket.emit('error', error));
}

/** Where `socket.send(message, [offset, length,] port, host)` would go. */
function destination(socket: Socket, args: unknown[]): Peer {
  try {
    const { address, port } = socket.remoteAddress();
    return { names: [hostName(hosts.get(socket)), address], port };
  } catch {
    const hasRange = args[4] || (args[3] && typeof args[3] !== 'function');
    const [port, host] = args.slice(hasRange ? 3 : 1);
    return { names: [hostName(host)], port: port as number };
  }
}

function hostName(host: unknown): string {
  return typeof host === 'string' && host ? host : 'localhost';
}
