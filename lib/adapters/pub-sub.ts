import { dataCopier } from '../scope/copyable.js';
import { defines, type Adapter } from './adapter.js';
import { guardingScope } from './network/exemptions.js';
import { patch } from './patch.js';

type Publish = (this: object, ...args: unknown[]) => Promise<unknown>;

/** The engines of graphql-subscriptions, in memory or over a broker. An event is listed, and published after the commit. */
export const pubSub: Adapter = {
  recognizes: (candidate) =>
    defines(candidate, 'publish', 'subscribe', 'unsubscribe') &&
    ('asyncIterableIterator' in candidate || 'asyncIterator' in candidate),

  install(prototype) {
    patch<Publish>(prototype, 'publish', function (publish, ...given) {
      const scope = guardingScope();
      if (!scope) return publish.apply(this, given);
      const args = dataCopier(scope.app)(given);
      const send = (): Promise<unknown> => publish.apply(this, args);
      if (scope.closed) return scope.late('An event for subscribers', send);
      scope.refusing(() => scope.effects.noteWithheld('subscription_publish', { irreversible: true }));
      scope.withhold(send);
      return Promise.resolve();
    });
  },
};
