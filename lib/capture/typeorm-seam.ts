import type { ClientBase } from 'pg';
import { EntityManager, type DataSource, type QueryRunner } from 'typeorm';
import { currentContext, currentScope, inContext } from './context.js';
import { patch } from './patch.js';
import { scopedClient } from './scoped-client.js';

type Connect = (this: QueryRunner) => Promise<unknown>;
type Transaction = (this: EntityManager, ...args: unknown[]) => Promise<unknown>;
type Broadcast = (this: { queryRunner: QueryRunner }, event: string, ...args: unknown[]) => Promise<void>;

/**
 * Routes TypeORM's statements to the active scope. A runner asks for its connection before every statement, so
 * this also covers runners made before the scope began. Outside a scope each patch is one context lookup.
 */
export function installTypeormSeam(dataSource: DataSource): void {
  const runner = dataSource.createQueryRunner();

  patch<Connect>(
    Object.getPrototypeOf(runner) as object,
    'connect',
    (connect) =>
      function () {
        const scope = currentScope();
        if (!scope) return connect.call(this);
        return Promise.resolve(scopedClient(scope, this, () => connect.call(this) as Promise<ClientBase>));
      },
  );

  patch<Transaction>(
    EntityManager.prototype,
    'transaction',
    (transaction) =>
      function (...args) {
        const context = currentContext();
        // DataSource passes on both of its parameters, so the last may be undefined.
        const at = args.findIndex((argument) => typeof argument === 'function');
        const callback = args[at];
        if (!context?.scope || typeof callback !== 'function') return transaction.apply(this, args);
        // A nested callback covers only a part of the transaction around it.
        const nested = this.queryRunner?.isTransactionActive;
        return transaction.call(this, ...args.slice(0, at), (manager: EntityManager): unknown => {
          if (!nested) context.scope!.connection.enclose(manager.queryRunner!);
          return inContext(
            { ...context, transactionOwner: manager.queryRunner },
            () => callback(manager) as unknown,
          );
        });
      },
  );

  patch<Broadcast>(
    Object.getPrototypeOf(runner.broadcaster) as object,
    'broadcast',
    (broadcast) =>
      function (event, ...args) {
        const scope = event === 'AfterTransactionCommit' ? currentScope() : undefined;
        if (!scope) return broadcast.call(this, event, ...args);
        const { queryRunner } = this;
        if (!queryRunner.isTransactionActive)
          scope.afterCommit.push(() => revived(queryRunner, () => broadcast.call(this, event)));
        return Promise.resolve();
      },
  );
}

/** Subscribers keep their state on the runner and may query through it, so they get that same one, reopened. */
async function revived(runner: QueryRunner, work: () => Promise<void>): Promise<void> {
  if (!runner.isReleased) return work();
  Object.assign(runner, {
    isReleased: false,
    databaseConnection: undefined,
    databaseConnectionPromise: undefined,
  });
  await work().finally(() => runner.release());
}
