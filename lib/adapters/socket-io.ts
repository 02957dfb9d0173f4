import { Blocker } from '../plan/issue.js';
import { outsideScope } from '../scope/context.js';
import { dataCopier } from '../scope/copyable.js';
import { defines, type Adapter } from './adapter.js';
import { guardingScope } from './network/exemptions.js';
import { patch } from './patch.js';

type Method = (this: Emitter, ...args: unknown[]) => unknown;

interface Emitter {
  /** What `volatile`, `compress` and `timeout` have set for a socket's next emit. */
  flags?: object;
}

/** The methods that clients would notice, by the type of the effect that each is listed as. */
const WITHHELD = {
  emit: 'socket_emit',
  serverSideEmit: 'socket_emit',
  join: 'socket_join',
  socketsJoin: 'socket_join',
  leave: 'socket_leave',
  socketsLeave: 'socket_leave',
  disconnect: 'socket_disconnect',
  disconnectSockets: 'socket_disconnect',
};

/** socket.io's servers, namespaces, broadcasts and sockets. What they send is listed, and sent after the commit. */
export const socketIo: Adapter = {
  recognizes: (candidate) =>
    defines(candidate, 'emit') &&
    (defines(candidate, 'emitWithAck') || defines(candidate, 'serverSideEmitWithAck')),

  install(prototype) {
    for (const [name, type] of Object.entries(WITHHELD))
      if (defines(prototype, name)) withhold(prototype, name, type);
    for (const name of ['emitWithAck', 'serverSideEmitWithAck'])
      if (defines(prototype, name)) refuse(prototype, name);
    // With a cluster adapter this asks the other servers, and changes nothing.
    if (defines(prototype, 'fetchSockets'))
      patch<Method>(prototype, 'fetchSockets', function (fetchSockets) {
        return outsideScope(() => fetchSockets.call(this));
      });
    // In a bundle, the class of a broadcast can be reached only through one.
    if (defines(prototype, 'to', 'use', 'serverSideEmit', '_add'))
      socketIo.install(Object.getPrototypeOf((prototype as { to(rooms: never[]): object }).to([])) as object);
  },
};

function withhold(prototype: object, name: string, type: string): void {
  patch<Method>(prototype, name, function (original, ...given) {
    const scope = guardingScope();
    if (!scope) return original.apply(this, given);
    const args = dataCopier(scope.app)(given);
    // A socket uses its flags up with each emit, and a broadcast keeps them.
    const flags = 'id' in this ? this.flags : undefined;
    if (flags) this.flags = {};
    const send = (): unknown => original.apply(Object.assign(this, flags && { flags }), args);
    if (scope.closed) void scope.late('A socket.io call', send);
    else {
      scope.refusing(() => scope.effects.noteWithheld(type, { irreversible: true }));
      scope.withhold(send);
    }
    return name === 'disconnect' ? this : name.toLowerCase().endsWith('emit') || undefined;
  });
}

function refuse(prototype: object, name: string): void {
  patch<Method>(prototype, name, function (original, ...args) {
    const scope = guardingScope();
    if (!scope) return original.apply(this, args);
    if (scope.closed) return scope.late('A socket.io call', () => original.apply(this, args));
    const message = `socket.io's ${name} was stopped, since its answer cannot be had before the commit.`;
    const repair = 'Move it into a provider method with @Effect({ inline: { placeholder } }).';
    return Promise.reject(scope.findings.refuse(new Blocker('undeclared_effect', message, repair)));
  });
}
