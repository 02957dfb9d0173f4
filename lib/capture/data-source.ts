import type { ClientBase } from 'pg';
import type { DataSource } from 'typeorm';
import { Database, type Acquire } from '../postgres/database.js';
import { outsideScope } from './context.js';

const OLDEST_SERVER = 140_000;

/** The library's way into a data source's pool, with the server's version. Refuses what it cannot work with. */
export async function openDatabase(
  dataSource: DataSource,
): Promise<{ database: Database; serverVersion: number }> {
  const { type } = dataSource.options;
  if (type !== 'postgres') {
    throw new Error(
      `nestjs-plannable does not support TypeORM's "${type}" driver. It needs PostgreSQL 14 or later: use type: 'postgres', ` +
        "or name a PostgreSQL data source in PlannableModule's dataSource option.",
    );
  }
  // A pool that connects inside a scope's async context would keep that context for ever.
  const database = new Database(() =>
    outsideScope(async () => {
      const [client, release] = (await dataSource.driver.obtainMasterConnection()) as Awaited<
        ReturnType<Acquire>
      >;
      const releaseOutside = (error?: Error): void => outsideScope(() => release(error));
      if (!isNative(client)) return [client, releaseOutside] as const;
      release();
      throw new Error(
        "nestjs-plannable needs pg's JavaScript client. Uninstall pg-native, or set nativeDriver: {} on the data source.",
      );
    }),
  );
  const serverVersion = Number((await database.query('SHOW server_version_num')).rows[0]![0]);
  if (serverVersion < OLDEST_SERVER)
    throw new Error('nestjs-plannable needs PostgreSQL 14 or later. Upgrade the server.');
  return { database, serverVersion };
}

function isNative(client: ClientBase): boolean {
  return 'native' in client;
}
