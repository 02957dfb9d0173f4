import {
  EntityManager,
  SelectQueryBuilder,
  type DataSource,
  type QueryResult,
  type QueryRunner,
} from 'typeorm';
import { searchableText } from '../../plan/json.js';
import { unwrapped } from '../../plan/proxy-target.js';
import { currentContext, currentScope, inContext, outsideScope } from '../../scope/context.js';
import { RequestConnections } from '../../scope/request-connections.js';
import { patch } from '../patch.js';
import { guardPgClients } from '../pg.js';
import { recordingClient } from './recording-client.js';
import { ScopedPool } from './scoped-pool.js';

type Connect = (this: QueryRunner) => Promise<unknown>;
type TransactionMethod = (this: EntityManager, ...args: unknown[]) => Promise<unknown>;
type Load = (this: SelectQueryBuilder<object>, ...args: unknown[]) => Promise<unknown>;
type Evict = (this: object, identifiers?: unknown) => Promise<void>;
type Query = (this: QueryRunner, text: string, values?: unknown, structured?: boolean) => Promise<unknown>;
type Release = (this: QueryRunner) => Promise<void>;
type Broadcast = (this: { queryRunner: QueryRunner }, event: string, ...args: unknown[]) => Promise<void>;

/**
 * Routes TypeORM's statements to the active scope. A runner asks for its connection before every statement, so
 * this also covers runners made before the scope began. Outside a scope each patch is one context lookup.
 */
export function interceptQueryRunners(dataSource: DataSource): void {
  const runner = dataSource.createQueryRunner();
  guardPgClients();
  routeConnections(Object.getPrototypeOf(runner) as object);
  noteGuardsReads(Object.getPrototypeOf(runner) as object);
  bypassQueryCache(dataSource);
  markTransactionCallbacks();
  deferCommitSubscribers(Object.getPrototypeOf(runner.broadcaster) as object);
}

function routeConnections(runnerPrototype: object): void {
  patch<Connect>(runnerPrototype, 'connect', function (connect) {
    const { scope, outbound, connections, recorder } = currentContext() ?? {};
    // A runner that the driver makes for itself has no manager.
    const source = unwrapped(this.manager?.connection);
    if (recorder && !scope)
      return connect
        .call(this)
        .then((client) => recordingClient(recorder, client, source === recorder.app.dataSource));
    if (!scope) {
      const isNew = connections && !Reflect.get(this, 'databaseConnectionPromise');
      return isNew
        ? connections.waitForSlot(this, source).then(() => connect.call(this))
        : connect.call(this);
    }
    if (scope.closed) return scope.late('A query', () => connect.call(this));
    if (!source || (outbound === 'inline' && source !== scope.app.dataSource))
      return outsideScope(() => connect.call(this));
    return ScopedPool.of(scope).clientOf(this, () => connect.call(this));
  });

  patch<Release>(runnerPrototype, 'release', function (release) {
    const scope = currentScope();
    RequestConnections.noteReleased(this);
    // A pool serves its next caller in the context of the one that releases.
    const released = outsideScope(() => release.call(this));
    return scope && !scope.closed ? released.then(() => ScopedPool.of(scope).release(this)) : released;
  });
}

/** An id that a guard has read, such as a tenant's, must not be taken for one that the handler made up. */
function noteGuardsReads(runnerPrototype: object): void {
  patch<Query>(runnerPrototype, 'query', function (query, ...args) {
    const result = query.apply(this, args);
    const context = currentContext();
    if (!context?.connections || context.scope || !/^\s*(select|with)\b/i.test(args[0])) return result;
    return result.then((rows) => {
      context.connections!.reads.push(searchableText(args[2] ? (rows as QueryResult).records : rows));
      return rows;
    });
  });
}

/** Marks the statements that come from inside a `transaction()` callback, so that the session can recognise them. */
function markTransactionCallbacks(): void {
  patch<TransactionMethod>(EntityManager.prototype, 'transaction', function (transaction, ...args) {
    const context = currentContext();
    // DataSource passes on both of its parameters, so the last may be undefined.
    const at = args.findIndex((argument) => typeof argument === 'function');
    const callback = args[at];
    if (!context?.scope || typeof callback !== 'function') return transaction.apply(this, args);
    // A nested callback covers only a part of the transaction around it.
    const nested = this.queryRunner?.isTransactionActive;
    return transaction.call(this, ...args.slice(0, at), (manager: EntityManager): unknown => {
      if (!nested) context.scope!.session.noteCallback(manager.queryRunner!);
      const inCallback = { ...context, transactionOwner: manager.queryRunner };
      return inContext(inCallback, () => callback(manager) as unknown);
    });
  });
}

function deferCommitSubscribers(broadcasterPrototype: object): void {
  const assumption = 'What afterTransactionCommit subscribers do after the commit is not in this plan.';
  patch<Broadcast>(broadcasterPrototype, 'broadcast', function (broadcast, event, ...args) {
    const scope = event === 'AfterTransactionCommit' ? currentScope() : undefined;
    if (!scope) return broadcast.call(this, event, ...args);
    const { queryRunner } = this;
    const { subscribers } = queryRunner.manager.connection;
    if (!subscribers.some((subscriber) => 'afterTransactionCommit' in subscriber)) return Promise.resolve();
    scope.findings.assume('after-commit', assumption);
    if (!queryRunner.isTransactionActive)
      scope.afterCommit.push(() => whileReopened(queryRunner, () => broadcast.call(this, event)));
    return Promise.resolve();
  });
}

/**
 * Turns TypeORM's query cache off in a run: a hit would hide a read, and storing one is a write. Evictions wait for
 * the commit.
 */
function bypassQueryCache({ queryResultCache }: DataSource): void {
  patch<Load>(SelectQueryBuilder.prototype, 'loadRawResults', function (load, ...args) {
    const { scope, recorder } = currentContext() ?? {};
    if (!scope && !recorder) return load.apply(this, args);
    const { cache } = this.expressionMap;
    // TypeORM reads this before its first await.
    this.expressionMap.cache = false;
    const loading = load.apply(this, args);
    this.expressionMap.cache = cache;
    return loading;
  });

  if (!queryResultCache) return;
  for (const method of ['remove', 'clear']) {
    patch<Evict>(queryResultCache, method, function (evict, ...args) {
      const scope = currentScope();
      if (!scope) return evict.apply(this, args);
      // The query runner that either may be given will have been released by then.
      scope.afterCommit.push(() => evict.call(this, method === 'remove' ? args[0] : undefined));
      return Promise.resolve();
    });
  }
}

/** Reopens a released runner during `work`. Subscribers keep their state on the runner, so a new one would not do. */
async function whileReopened(runner: QueryRunner, work: () => Promise<void>): Promise<void> {
  if (!runner.isReleased) return work();
  Object.assign(runner, {
    isReleased: false,
    databaseConnection: undefined,
    databaseConnectionPromise: undefined,
  });
  await work().finally(() => runner.release());
}
