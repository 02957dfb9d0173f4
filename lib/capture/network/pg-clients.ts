import { AsyncResource } from 'node:async_hooks';
import pg, { type Client, type PoolClient } from 'pg';
import { Blocker } from '../../plan/issue.js';
import { noteStatement } from '../../postgres/connection-state.js';
import { outsideScope } from '../context.js';
import { queryOtherDataSource, type OtherQuery } from '../other-data-source.js';
import { patch } from '../patch.js';
import type { Scope } from '../scope.js';
import { answerAsPg, asQuery } from './pg-queries.js';
import { guardingScope, isExempt } from './exemptions.js';

type Callback = (error: unknown, ...results: unknown[]) => void;
type Connect = (this: object, callback?: Callback) => unknown;
type Query = (this: Client, config: string | OtherQuery, ...rest: unknown[]) => unknown;

/**
 * In a scope, an app's own `pg` pool or client is a second data source: it may connect and read, and never write.
 * Outside one, the settings that it changes are noted, since a run may have to take them on.
 */
export function guardPgClients(): void {
  // A pool serves its waiting callers in the context of whoever connects or releases, which must not be a scope's.
  patch<Connect>(
    pg.Pool.prototype,
    'connect',
    (connect) =>
      function (callback) {
        const scope = guardingScope();
        if (!scope) return connect.call(this, callback);
        const lent = scope
          .track(() => outsideScope(() => connect.call(this) as Promise<PoolClient>))
          .then((client) => {
            const release = client.release.bind(client);
            client.release = (error) => outsideScope(() => release(error));
            return client;
          });
        if (!callback) return lent;
        return void lent.then((client) => callback(undefined, client, client.release.bind(client)), callback);
      },
  );

  for (const method of ['connect', 'end']) {
    patch<Connect>(
      pg.Client.prototype,
      method,
      (original) =>
        function (callback) {
          if (!guardingScope()) return original.call(this, callback);
          const bound = callback && AsyncResource.bind(callback);
          return outsideScope(() => original.call(this, bound));
        },
    );
  }

  patch<Query>(
    pg.Client.prototype,
    'query',
    (query) =>
      function (config, ...rest) {
        const scope = guardingScope();
        if (!scope || isExempt(this)) {
          const { text, values } = asQuery(config ?? '', rest[0]);
          if (typeof text === 'string') noteStatement(this, text, values ?? []);
          return query.call(this, config, ...rest);
        }
        const answer = scope.closed
          ? failLate(scope)
          : scope.track(() => queryOtherDataSource(scope, this, asQuery(config, rest[0])));
        return answerAsPg(answer, config, rest);
      },
  );
}

/** Left unanswered, the caller would never give its client back to the pool. */
function failLate(scope: Scope): Promise<never> {
  void scope.refuseLate('A query');
  return Promise.reject(
    new Blocker(
      'unsupported_statement',
      'The query came after the run had ended.',
      'Await it in the handler.',
    ),
  );
}
