import type { Readable } from 'node:stream';
import type { ClientBase } from 'pg';
import pgUtils from 'pg/lib/utils.js';
import type { QueryRunner } from 'typeorm';
import type { Result } from '../postgres/pipeline.js';
import { done } from '../postgres/session.js';
import { currentContext, outsideScope } from './context.js';
import { asQuery, isSubmittable, streamOf } from './network/pg-queries.js';
import { queryOtherDataSource, type DriverResult, type OtherQuery } from './other-data-source.js';
import type { Scope } from './scope.js';

/** The part of a `pg` client that TypeORM uses. */
export interface ScopedClient {
  query(config: string | OtherQuery, values?: readonly unknown[]): Promise<DriverResult> | Readable;
}

/** What a query runner gets in place of a pooled client while a scope is active. */
export function scopedClient(
  scope: Scope,
  runner: QueryRunner,
  connect: () => Promise<ClientBase>,
): ScopedClient {
  const { dataSource, run } = scope.options;
  const sender = { owner: runner, within: currentContext()?.transactionOwner };

  const send = async (text: string, values: readonly unknown[]): Promise<Result> => {
    const { connection } = scope;
    const open = connection.has(runner);
    // These are TypeORM's own words. The runner's state tells them from the same words in raw SQL.
    if (runner.isTransactionActive && text === 'START TRANSACTION' && !open) return connection.begin(sender);
    if (text === 'COMMIT' && open) return connection.commit(sender);
    if (text === 'ROLLBACK' && open) return connection.rollback(sender);
    if (text === 'ROLLBACK' && runner.isTransactionActive) {
      // Its COMMIT has failed, or its transaction began on a real connection before the scope did.
      if ('databaseConnection' in runner && runner.databaseConnection)
        await outsideScope(async () => (await connect()).query(text));
      return done('ROLLBACK');
    }
    return connection.query(
      sender,
      text,
      values.map((value) => pgUtils.prepareValue(value)),
    );
  };

  return {
    query(config, values) {
      const query = asQuery(config, values);
      const answer = scope.track(async (): Promise<DriverResult> => {
        if (runner.manager.connection !== dataSource) return queryOtherDataSource(scope, connect, query);
        const result = await send(query.text, query.values ?? []);
        return { ...result, rows: run.connection.toObjects(result) };
      });
      return isSubmittable(config) ? streamOf(answer) : answer;
    },
  };
}
