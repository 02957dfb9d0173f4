import { AsyncResource } from 'node:async_hooks';
import pg, { type Client, type PoolClient } from 'pg';
import { unwrapped } from '../plan/proxy-target.js';
import { noteStatement } from '../postgres/session/connection-state.js';
import { answerAsPg, asQuery, type PgQuery } from '../postgres/wire/pg-queries.js';
import { outsideScope } from '../scope/context.js';
import { guardingScope, isExempt } from './network/exemptions.js';
import { queryOtherDatabase, type DriverResult } from './other-database.js';
import { patch } from './patch.js';

type Callback = (error: unknown, ...results: unknown[]) => void;
type Connect = (this: object, callback?: Callback) => unknown;
type QueryMethod = (this: Client, config: string | PgQuery, ...rest: unknown[]) => unknown;

/**
 * In a scope, an app's own `pg` pool or client is a second data source: it may connect and read, and never write.
 * Outside one, the settings that it changes are noted, since a run may have to take them on.
 */
export function guardPgClients(): void {
  // A pool serves its waiting callers in the context of whoever connects or releases, which must not be a scope's.
  patch<Connect>(pg.Pool.prototype, 'connect', function (connect, callback) {
    const scope = guardingScope();
    if (!scope) return connect.call(this, callback);
    const take = (): Promise<PoolClient> => outsideScope(() => connect.call(this) as Promise<PoolClient>);
    const lent = (scope.closed ? scope.late('A query', take) : scope.track(take)).then((client) => {
      const release = client.release.bind(client);
      client.release = (error) => outsideScope(() => release(error));
      return client;
    });
    if (!callback) return lent;
    return void lent.then((client) => callback(undefined, client, client.release.bind(client)), callback);
  });

  for (const method of ['connect', 'end']) {
    patch<Connect>(pg.Client.prototype, method, function (original, callback) {
      if (!guardingScope()) return original.call(this, callback);
      const bound = callback && AsyncResource.bind(callback);
      return outsideScope(() => original.call(this, bound));
    });
  }

  patch<QueryMethod>(pg.Client.prototype, 'query', function (query, config, ...rest) {
    const scope = guardingScope();
    if (!scope || isExempt(this)) {
      const { text, values } = asQuery(config ?? '', rest[0]);
      if (typeof text === 'string') noteStatement(unwrapped(this), text, values ?? []);
      return query.call(this, config, ...rest);
    }
    const answer = scope.closed
      ? scope.late('A query', () => query.call(this, asQuery(config, rest[0])) as Promise<DriverResult>)
      : scope.track(() => queryOtherDatabase(scope, this, asQuery(config, rest[0])));
    return answerAsPg(answer, config, rest);
  });
}
