import { unwrapped } from '../../plan/proxy-target.js';
import { currentScope, outsideScope } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';
import { defines, type Adapter } from '../adapter.js';
import { guardingScope } from '../network/exemptions.js';
import { patch } from '../patch.js';
import { isBullQueue } from './bull-additions.js';
import type { Callable } from './submitted-job.js';

/** A connection that a run has opened. The run's jobs are added after its commit, so it is closed only after that. */
class OpenedConnection {
  /** Undefined once the run has ended. */
  #closes: (() => unknown)[] | undefined;

  constructor(readonly scope: Scope) {
    if (scope.closed) return;
    const closes: (() => unknown)[] = (this.#closes = []);
    scope.cleanUps.push(async () => {
      this.#closes = undefined;
      for (const close of closes) await outsideScope(close);
    });
  }

  close(close: () => unknown): unknown {
    if (!this.#closes) return outsideScope(close);
    this.#closes.push(close);
    return Promise.resolve();
  }
}

/** By BullMQ's connection, or by Bull's queue, which is its own. */
const opened = new WeakMap<object, OpenedConnection>();

/** The queue's connection, if this run has opened it. */
export function connectionOpenedBy(scope: Scope, queue: object): OpenedConnection | undefined {
  const { backend, connection } = queue as Readonly<{
    backend?: { connection?: object };
    connection?: object;
  }>;
  const found = opened.get(backend?.connection ?? connection ?? unwrapped(queue));
  return found?.scope === scope ? found : undefined;
}

function noteOpened(connection: object): void {
  const scope = currentScope();
  if (scope && !opened.has(connection)) opened.set(connection, new OpenedConnection(scope));
}

const isConnection = (prototype: object): boolean => defines(prototype, 'init', 'loadCommands', 'reconnect');
export const isBackend = (prototype: object): boolean => defines(prototype, 'setQueueMeta', 'waitUntilReady');

/** Lets a handler make a queue. What the queue does to set itself up is no part of the plan. */
export const bullConnections: Adapter = {
  recognizes: (candidate) => [isConnection, isBackend, isBullQueue].some((is) => is(candidate)),

  install(prototype) {
    if (isConnection(prototype)) {
      patch<Callable<object>>(prototype, 'init', function (init, ...args) {
        noteOpened(this);
        return outsideScope(() => init.apply(this, args));
      });
    } else if (isBackend(prototype)) {
      // A new queue stores its settings as soon as it has connected, which may be at any point of the run or after it.
      patch<Callable<object>>(prototype, 'setQueueMeta', function (setQueueMeta, ...args) {
        const [scope, store] = [guardingScope(), (): unknown => setQueueMeta.apply(this, args)];
        if (!scope) return store();
        if (!scope.closed) scope.afterCommit.push(() => outsideScope(store));
        else if (scope.mode === 'execute') return scope.late("The storing of a queue's settings", store);
        return Promise.resolve(0);
      });
    } else if (defines(prototype, 'toKey')) {
      // Bull's constructor cannot be patched, but only it calls this method on a queue that has no keys yet.
      patch<Callable<object>>(prototype, 'toKey', function (toKey, ...args) {
        if (!('keys' in this)) noteOpened(this);
        return toKey.apply(this, args);
      });
    }
  },
};
