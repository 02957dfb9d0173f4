import { unwrapped } from '../../plan/proxy-target.js';
import { outsideScope } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';
import { PrivateState } from '../memory/private-state.js';
import { guardingScope } from '../network/exemptions.js';
import { isAllowed, type Peer } from '../network/peer.js';
import { patch } from '../patch.js';

type Method = (this: object, ...args: unknown[]) => unknown;

/** The run that opened each client, until that run has ended. */
const openers = new WeakMap<object, Scope>();
const leftOpenByPreviews = new WeakSet<object>();

/** The current scope, unless the code or this server is exempt from the guards. */
export function scopeFor(server: () => Peer): Scope | undefined {
  const scope = guardingScope();
  return scope && !isAllowed(scope.app.allowHosts, server()) ? scope : undefined;
}

/**
 * Lets a run open and close Redis clients. A client does its handshakes and reconnects in the async context that
 * opened it, for as long as it lives, so that must not be a run's.
 */
export function guardConnections(prototype: object): void {
  patch<Method>(prototype, 'connect', function (connect, ...args) {
    const [scope, client] = [guardingScope(), unwrapped(this)];
    // The app notes in a field that it has connected, and only the preview saw that field change.
    if (leftOpenByPreviews.has(client) && isOpen(client)) {
      if (scope?.mode !== 'preview') leftOpenByPreviews.delete(client);
      return Promise.resolve(this);
    }
    if (!scope) return connect.apply(this, args);
    openers.set(client, scope);
    scope.cleanUps.push(() => openers.delete(client));
    if (scope.mode === 'preview') {
      leftOpenByPreviews.add(client);
      scope.cleanUps.push(
        () => PrivateState.keepsToItself(scope, client) && isOpen(client) && closeAtOnce(client),
      );
    }
    return outsideScope(() => connect.apply(this, args));
  });

  for (const name of ['quit', 'QUIT', 'disconnect', 'close', 'destroy']) {
    if (typeof Reflect.get(prototype, name) !== 'function') continue;
    patch<Method>(prototype, name, function (close, ...args) {
      const scope = guardingScope();
      const closeNow = (): unknown => outsideScope(() => close.apply(this, args));
      if (!scope || scope.closed) return closeNow();
      // The run's writes still need the client. One that other requests use is closed only by a commit.
      if (openers.get(unwrapped(this)) === scope) scope.cleanUps.push(closeNow);
      else scope.withhold(closeNow);
      return Promise.resolve('OK');
    });
  }
}

function isOpen(client: Readonly<{ isOpen?: boolean; status?: string }>): boolean {
  return client.isOpen ?? /^(connect|connecting|ready)$/.test(client.status ?? '');
}

function closeAtOnce(client: object): unknown {
  const { destroy, disconnect } = client as Partial<Record<'destroy' | 'disconnect', () => unknown>>;
  return (destroy ?? disconnect)!.call(client);
}
