import { AsyncResource } from 'node:async_hooks';
import type { Client, ClientBase, Pool } from 'pg';
import type { DataSource, DataSourceOptions } from 'typeorm';
import type { DatabaseOptions } from '../../postgres/database.js';
import type { Acquire } from '../../postgres/wire/connection-pool.js';
import { currentContext, outsideScope } from '../../scope/context.js';
import { setExempt } from '../network/exemptions.js';

export function assertPostgres({ options }: DataSource): void {
  if (options.type !== 'postgres') {
    throw new Error(
      `nestjs-plannable does not support TypeORM's "${options.type}" driver. It needs PostgreSQL 14 or later: use type: 'postgres', ` +
        "or name a PostgreSQL data source in PlannableModule's dataSource option.",
    );
  }
}

/** How the library takes connections from a data source's pools. */
export function connectionsOf({ options, driver }: DataSource): Pick<DatabaseOptions, 'primary' | 'replica'> {
  const { slaves = [], defaultMode } =
    (options as Extract<DataSourceOptions, { type: 'postgres' }>).replication ?? {};
  const readsReplicas = slaves.length > 0 && defaultMode !== 'master';
  return {
    primary: acquireOutsideRequests(() => driver.obtainMasterConnection()),
    replica: readsReplicas ? acquireOutsideRequests(() => driver.obtainSlaveConnection()) : undefined,
  };
}

/** While the library holds a client, the network guard leaves it alone. */
function borrow(client: ClientBase, release: (error?: Error) => void): Awaited<ReturnType<Acquire>> {
  const channels = [client, (client as Client).connection.stream];
  for (const channel of channels) setExempt(channel, true);
  const giveBack = (error?: Error): void => {
    for (const channel of channels) setExempt(channel, false);
    outsideScope(() => release(error));
  };
  return [client, giveBack];
}

/**
 * Takes connections in the async context of the app's start-up. The pool would keep a scope's context for ever,
 * and in a request's, an app that sets up each connection for its tenant would do so to the library's.
 */
function acquireOutsideRequests(obtain: () => Promise<unknown>): Acquire {
  const atStartUp = new AsyncResource('plannable-pool');
  return async () => {
    await currentContext()?.connections?.waitForSpareConnection();
    return atStartUp.runInAsyncScope(async () => {
      const [client, release] = (await obtain()) as Awaited<ReturnType<Acquire>>;
      if (!('native' in client)) return borrow(client, release);
      release();
      throw new Error(
        "nestjs-plannable needs pg's JavaScript client. Uninstall pg-native, or set nativeDriver: {} on the data source.",
      );
    });
  };
}

export function poolSizeOf({ driver }: DataSource): number {
  return (driver as unknown as { master: Pool }).master.options.max;
}
