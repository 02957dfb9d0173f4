import { Socket } from 'node:net';
import { currentScope, outsideScope } from '../../scope/context.js';
import { patch } from '../patch.js';
import { framesAbove } from './call-site.js';
import { guardingScope, isExempt, setExempt } from './exemptions.js';
import { peerOfSocket, rememberPeer, type Peer } from './peer.js';
import { undeclaredEffect } from './undeclared-effect.js';

type SocketMethod = (this: Socket, ...args: unknown[]) => unknown;
type ConnectOptions = Partial<Record<'host' | 'servername' | 'path' | 'port', string>>;

/** Redis clients. The whole app shares one, and it reconnects for ever in the async context of its first attempt. */
const RECONNECTING = /node_modules[\\/](ioredis|iovalkey|@redis)[\\/]/;

/** Stops new connections, and notices writes to open ones. */
export function guardSockets(): void {
  patch<SocketMethod>(Socket.prototype, 'connect', function guardedConnect(connect, ...args) {
    const peer = peerOfArguments(args);
    rememberPeer(this, peer);
    if (currentScope()?.closed && framesAbove(guardedConnect).some((frame) => RECONNECTING.test(frame)))
      return outsideScope(() => connect.apply(this, args));
    const refusal = undeclaredEffect('connection', () => peer);
    if (!refusal) return connect.apply(this, args);
    setExempt(this, true);
    // Writes wait while a socket is connecting. Its owner may attach listeners as late as a promise callback.
    Object.assign(this, { connecting: true }).on('error', () => {});
    setImmediate(() => this.destroy(refusal));
    return this;
  });

  for (const method of ['write', 'end']) {
    patch<SocketMethod>(Socket.prototype, method, function (send, ...args) {
      const hasData = args[0] && typeof args[0] !== 'function';
      if (hasData && guardingScope() && isWatched(this)) undeclaredEffect('write', () => peerOfSocket(this));
      return send.apply(this, args);
    });
  }
}

/** Whether writes to this socket are reported. Standard output and pipes have no address, and are not. */
function isWatched(socket: Socket): boolean {
  return !isExempt(socket) && !('_isStdio' in socket) && (socket.connecting || Boolean(socket.remoteAddress));
}

/** Where `socket.connect(...args)` would go. `net.connect` passes its arguments on as one array. */
function peerOfArguments(args: unknown[]): Peer {
  const [first, second] = args.flat();
  const options = (
    typeof first === 'object' && first !== null
      ? first
      : { [Number.isNaN(Number(first)) ? 'path' : 'port']: first, host: typeof second === 'string' && second }
  ) as ConnectOptions;
  return options.path
    ? { names: [options.path], port: undefined }
    : { names: [options.host || 'localhost', options.servername], port: options.port };
}
