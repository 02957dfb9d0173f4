import { EventEmitter } from 'node:events';
import type { Readable } from 'node:stream';
import pg, { type ClientBase } from 'pg';
import type { QueryRunner } from 'typeorm';
import { adoptSettingsReadBy } from '../../postgres/session/connection-state.js';
import { done } from '../../postgres/session/session.js';
import type { ConnectionSettings } from '../../postgres/session/settings.js';
import { splitSettings } from '../../postgres/syntax/statement.js';
import { toObjects } from '../../postgres/wire/connection.js';
import { toParameters } from '../../postgres/wire/parameters.js';
import { answerAsPg, asQuery, type PgQuery } from '../../postgres/wire/pg-queries.js';
import type { Result } from '../../postgres/wire/pipeline.js';
import { currentContext, outsideScope } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';
import type { DriverResult } from '../other-database.js';

/** What a query runner gets in place of a pooled `pg` client while a scope is active. Its statements join the run. */
export class ScopedClient extends EventEmitter {
  readonly escapeIdentifier = pg.escapeIdentifier;
  readonly escapeLiteral = pg.escapeLiteral;

  constructor(
    private readonly scope: Scope,
    private readonly runner: QueryRunner,
    private readonly settings: ConnectionSettings,
    /** The connection that the runner really holds, if it has one. */
    private readonly real?: ClientBase,
  ) {
    super();
  }

  query(config: string | PgQuery, ...rest: unknown[]): Promise<DriverResult> | Readable | undefined {
    const { text, values } = asQuery(config, rest[0]);
    const within = currentContext()?.transactionOwner;
    const answer = this.scope.track(async (): Promise<DriverResult> => {
      const adopting =
        this.real && outsideScope(() => adoptSettingsReadBy(text, values ?? [], this.real!, this.settings));
      if (adopting) await adopting;
      const statements = values?.length ? [text] : splitSettings(text);
      const results = await Promise.all(
        statements.map((statement) => this.#send(statement, values ?? [], within)),
      );
      const result = results.at(-1)!;
      return { ...result, rows: toObjects(result, this.real ?? this.scope.session.run.connection.client) };
    });
    return answerAsPg(answer, config, rest);
  }

  async #send(text: string, values: readonly unknown[], within: object | undefined): Promise<Result> {
    const { runner, settings, real } = this;
    const { session } = this.scope;
    const sender = { owner: runner, within, settings };
    const open = session.hasTransaction(runner);
    // TypeORM sends exactly these texts for its transactions. The runner's state tells them from raw SQL.
    if (runner.isTransactionActive && text === 'START TRANSACTION' && !open) return session.begin(sender);
    if (text === 'COMMIT' && open) return session.commit(sender);
    if (text === 'ROLLBACK' && open) return session.rollback(sender);
    if (text === 'ROLLBACK' && runner.isTransactionActive) {
      // Its COMMIT has failed, or its transaction began on a real connection before the scope did.
      await outsideScope(() => real?.query(text));
      return done('ROLLBACK');
    }
    const parameters = toParameters(values);
    return session.query(sender, text, parameters);
  }
}
