import { Socket } from 'node:net';
import { setImmediate } from 'node:timers';
import { currentContext, inContext, outsideScope, type Context } from '../../scope/context.js';
import { patch } from '../patch.js';
import { rememberPeer, type Peer } from './peer.js';
import { permissionToReach } from './permission.js';
import { holdWrites, resetWrites } from './write-queue.js';

type Connect = (this: Socket & { _undestroy(): void }, ...args: unknown[]) => Socket;
type ConnectOptions = Partial<Record<'host' | 'servername' | 'path' | 'port', string>>;

/** The contexts of whatever the `close` listeners of a refused connection have started. */
const afterClose = new WeakSet<Context>();

/** Stops new TCP, TLS and Unix connections. */
export function guardConnections(): void {
  patch<Connect>(Socket.prototype, 'connect', function (connect, ...args) {
    const peer = peerOfArguments(args);
    rememberPeer(this, peer);
    resetWrites(this);
    if (isReconnecting()) return outsideScope(() => connect.apply(this, args));
    const permission = permissionToReach('connection', () => peer);
    if (!permission) return connect.apply(this, args);

    // As in Node's own method, a closed socket may be used again.
    if (this.destroyed) this._undestroy();
    Object.assign(this, { connecting: true });
    const connected = permission.then(() => {
      if (!this.destroyed) connect.apply(this, args);
    });
    // Its owner may attach listeners as late as a promise callback.
    holdWrites(this, connected, (error) => setImmediate(() => fail(this, error)));
    return this;
  });
}

/**
 * A client that the whole app shares connects again whenever its socket closes, in the async context of its first
 * attempt. If that was a run's, refusing it after the run has ended would keep it from every other request for good.
 * A handler's own retries, which follow an `error` event or a rejection, stay refused.
 */
function isReconnecting(): boolean {
  const context = currentContext();
  return context?.scope?.closed === true && afterClose.has(context);
}

function fail(socket: Socket, error: Error): void {
  if (socket.destroyed) return;
  const context = { ...currentContext() };
  afterClose.add(context);
  const emit = socket.emit.bind(socket) as (event: string, ...args: unknown[]) => boolean;
  socket.emit = (event: string, ...args: unknown[]): boolean => {
    if (event !== 'close') return emit(event, ...args);
    Reflect.deleteProperty(socket, 'emit');
    return inContext(context, () => emit(event, ...args));
  };
  socket.once('error', () => {}).destroy(error);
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
