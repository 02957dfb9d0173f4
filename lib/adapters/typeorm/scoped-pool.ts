import type { EventEmitter } from 'node:events';
import type { ClientBase, Pool } from 'pg';
import type { DataSource, QueryRunner } from 'typeorm';
import { Blocker } from '../../plan/issue.js';
import { entryOf } from '../../plan/multimap.js';
import { unwrapped } from '../../plan/proxy-target.js';
import {
  IDENTITY,
  readConnectionState,
  revisionOf,
  settingsToAdopt,
} from '../../postgres/session/connection-state.js';
import { ConnectionSettings } from '../../postgres/session/settings.js';
import { currentContext, inContext, outsideScope } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';
import { patch } from '../patch.js';
import { ScopedClient } from './scoped-client.js';

type LentClient = readonly [client: unknown, release: () => void];
type Connect = (this: Pool, callback?: (error: undefined, ...lease: LentClient) => void) => unknown;

/** The parts of TypeORM's PostgreSQL driver and query runner that its types leave out. */
type Driver = DataSource['driver'] & Readonly<{ master: Pool; slaves: readonly Pool[] }>;
type Runner = QueryRunner & Readonly<{ databaseConnectionPromise?: Promise<unknown> }>;

/** For each of an app's data sources, whether another one reaches the same server and database as the same role. */
const sameDatabase = new WeakMap<DataSource, WeakMap<DataSource, boolean>>();

const scopedPools = new WeakMap<Scope, ScopedPool>();
const interceptedPools = new WeakSet<Pool>();

/**
 * What the app takes for its connection pool during a run. Each of its connections has the settings that a real one
 * would have had, and all send their statements through the run's.
 */
export class ScopedPool {
  readonly #leases = new Map<QueryRunner, Promise<LentClient>>();
  /** As in `pg`, the connection that was released last is lent first, with whatever was set on it. */
  readonly #idle: ConnectionSettings[] = [];
  readonly #adopted = new Map<ClientBase, Readonly<{ revision: number; settings: ConnectionSettings }>>();

  private constructor(private readonly scope: Scope) {}

  static of(scope: Scope): ScopedPool {
    return entryOf(scopedPools, scope, () => new ScopedPool(scope));
  }

  /** `connectReally` is the runner's own `connect`. */
  async clientOf(runner: Runner, connectReally: () => Promise<unknown>): Promise<unknown> {
    const lease = entryOf(this.#leases, runner, () => {
      const isReal =
        runner.databaseConnectionPromise !== undefined ||
        unwrapped(runner.manager.connection) !== this.scope.app.dataSource;
      return this.scope.track(() => (isReal ? this.#adopt(runner, connectReally) : this.#lend(runner)));
    });
    return (await lease)[0];
  }

  async release(runner: QueryRunner): Promise<void> {
    const lease = await this.#leases.get(runner)?.catch(() => undefined);
    if (this.#leases.delete(runner)) lease?.[1]();
  }

  /** Lends a runner a `ScopedClient` through the driver, so that the app sets it up as it does any connection. */
  #lend(runner: QueryRunner): Promise<LentClient> {
    const driver = runner.manager.connection.driver as Driver;
    for (const pool of [driver.master, ...driver.slaves]) interceptConnect(pool);
    const lend = (pool: EventEmitter): LentClient => {
      const settings = this.#idle.pop() ?? new ConnectionSettings();
      const client = new ScopedClient(this.scope, runner, settings);
      const release = (): void => {
        pool.emit('release', undefined, client);
        this.#idle.push(settings);
      };
      pool.emit('acquire', Object.assign(client, { release }));
      return [client, release];
    };
    return inContext({ ...currentContext(), lend }, () =>
      runner.getReplicationMode() === 'slave'
        ? driver.obtainSlaveConnection()
        : driver.obtainMasterConnection(),
    ) as Promise<LentClient>;
  }

  /** Gives a `ScopedClient` the settings of a runner's real connection, such as one that middleware has set up. */
  async #adopt(runner: QueryRunner, connectReally: () => Promise<unknown>): Promise<LentClient> {
    const real = (await outsideScope(connectReally)) as ClientBase;
    const settings = await this.#settingsOf(runner, real).catch((error: unknown) => {
      throw error instanceof Blocker ? this.scope.findings.refuse(error) : error;
    });
    return [settings ? new ScopedClient(this.scope, runner, settings, real) : real, () => {}];
  }

  /** Undefined for a connection to another database, whose statements cannot join the run. */
  async #settingsOf(runner: QueryRunner, real: ClientBase): Promise<ConnectionSettings | undefined> {
    const [{ dataSource }, { run }] = [this.scope.app, this.scope.session];
    const other = unwrapped(runner.manager.connection);
    const isSameDatabase = entryOf(sameDatabase, dataSource, () => new WeakMap([[dataSource, true]]));
    if (isSameDatabase.get(other) === false) return undefined;
    const [known, revision] = [this.#adopted.get(real), revisionOf(real)];
    if (known?.revision === revision) return known.settings;

    const state = await outsideScope(() => readConnectionState(real));
    const within = currentContext()?.transactionOwner;
    const settings = await this.scope.session.inspect(runner, within, async () => {
      if (!isSameDatabase.has(other)) {
        const { rows } = await (run.primary ?? run.connection).query(`SELECT ${IDENTITY}`);
        isSameDatabase.set(other, rows[0]![0] === state.identity);
      }
      if (!isSameDatabase.get(other)) return undefined;
      return new ConnectionSettings(await settingsToAdopt(run.connection, state));
    });
    if (settings) this.#adopted.set(real, { revision, settings });
    return settings;
  }
}

function interceptConnect(pool: Pool): void {
  if (interceptedPools.has(pool)) return;
  interceptedPools.add(pool);
  patch<Connect>(pool, 'connect', function (connect, callback) {
    const lease = currentContext()?.lend?.(this);
    if (!lease) return connect.call(this, callback);
    return callback ? callback(undefined, ...lease) : Promise.resolve(lease[0]);
  });
}
