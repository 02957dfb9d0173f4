import type { ClientBase } from 'pg';
import { EntityManager, SelectQueryBuilder, type DataSource, type QueryRunner } from 'typeorm';
import { currentContext, currentScope, inContext, outsideScope } from './context.js';
import { guardPgClients } from './network/pg-clients.js';
import { patch } from './patch.js';
import { RequestConnections } from './request-connections.js';

type Connect = (this: QueryRunner) => Promise<unknown>;
type Transaction = (this: EntityManager, ...args: unknown[]) => Promise<unknown>;
type Load = (this: SelectQueryBuilder<object>, ...args: unknown[]) => Promise<unknown>;
type Evict = (this: object, identifiers?: unknown) => Promise<void>;
type Release = (this: QueryRunner) => Promise<void>;
type Broadcast = (this: { queryRunner: QueryRunner }, event: string, ...args: unknown[]) => Promise<void>;

/**
 * Routes TypeORM's statements to the active scope. A runner asks for its connection before every statement, so
 * this also covers runners made before the scope began. Outside a scope each patch is one context lookup.
 */
export function installTypeormSeam(dataSource: DataSource): void {
  const runner = dataSource.createQueryRunner();

  guardPgClients();

  patch<Connect>(
    Object.getPrototypeOf(runner) as object,
    'connect',
    (connect) =>
      function () {
        const { scope, outbound, connections, recorder } = currentContext() ?? {};
        // A runner that the driver makes for itself has no manager.
        const source = this.manager?.connection;
        if (recorder && !scope)
          return connect
            .call(this)
            .then((client) => recorder.watch(client as ClientBase, source === recorder.dataSource));
        if (!scope) {
          const isNew = connections && !Reflect.get(this, 'databaseConnectionPromise');
          return isNew ? connections.admit(this, source).then(() => connect.call(this)) : connect.call(this);
        }
        if (!source || (outbound && source !== scope.options.dataSource))
          return outsideScope(() => connect.call(this));
        return scope.pool.clientOf(this, () => connect.call(this) as Promise<ClientBase>);
      },
  );

  patch<Release>(
    Object.getPrototypeOf(runner) as object,
    'release',
    (release) =>
      function () {
        const scope = currentScope();
        RequestConnections.noteReleased(this);
        // A pool serves its next caller in the context of the one that releases.
        const released = outsideScope(() => release.call(this));
        return scope && !scope.closed ? released.then(() => scope.pool.release(this)) : released;
      },
  );

  bypassQueryCache(dataSource);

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
        if (
          !queryRunner.manager.connection.subscribers.some(
            (subscriber) => 'afterTransactionCommit' in subscriber,
          )
        )
          return Promise.resolve();
        scope.findings.assume(
          'after-commit',
          'What afterTransactionCommit subscribers do after the commit is not in this plan.',
        );
        if (!queryRunner.isTransactionActive)
          scope.afterCommit.push(() => revived(queryRunner, () => broadcast.call(this, event)));
        return Promise.resolve();
      },
  );
}

/** A cached result would hide a read from the manifest, and storing one is a write. Evictions wait for the commit. */
function bypassQueryCache({ queryResultCache }: DataSource): void {
  patch<Load>(
    SelectQueryBuilder.prototype,
    'loadRawResults',
    (load) =>
      function (...args) {
        const { scope, recorder } = currentContext() ?? {};
        if (!scope && !recorder) return load.apply(this, args);
        const { cache } = this.expressionMap;
        // TypeORM reads this before its first await.
        this.expressionMap.cache = false;
        const loading = load.apply(this, args);
        this.expressionMap.cache = cache;
        return loading;
      },
  );

  if (!queryResultCache) return;
  for (const method of ['remove', 'clear']) {
    patch<Evict>(
      queryResultCache,
      method,
      (evict) =>
        function (...args) {
          const scope = currentScope();
          if (!scope) return evict.apply(this, args);
          // The query runner that either may be given will have been released by then.
          scope.afterCommit.push(() => evict.call(this, method === 'remove' ? args[0] : undefined));
          return Promise.resolve();
        },
    );
  }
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
