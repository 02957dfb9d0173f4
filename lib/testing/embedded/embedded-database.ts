import vm from 'node:vm';
import type { DataSourceOptions } from 'typeorm';
import { PGliteSession } from './pglite-session.js';
import { PGliteSocket } from './pglite-socket.js';

type PostgresOptions = Extract<DataSourceOptions, { type: 'postgres' }>;

export interface TestDatabase {
  /** Spread these into `TypeOrmModule.forRoot` or `new DataSource`. */
  readonly options: PostgresOptions;
  close(): Promise<void>;
}

/**
 * Starts an in-memory PostgreSQL (PGlite) that TypeORM's ordinary `postgres` driver reaches without a port.
 * @param template A dumped data directory to start from, which is several times faster than making one.
 */
export async function startEmbeddedDatabase(template?: Blob): Promise<TestDatabase> {
  // PGlite's own import() would end the process, with an error that nobody can catch.
  if (process.env.JEST_WORKER_ID && 'expect' in globalThis && !('SourceTextModule' in vm)) {
    const message =
      'The embedded database needs a flag under jest. Run: NODE_OPTIONS=--experimental-vm-modules npx jest';
    throw Object.assign(new Error(message), { code: 'vm_modules_missing' });
  }
  // Loaded on demand: an app with a server never pays for the WebAssembly build.
  const { PGlite } = await import('@electric-sql/pglite');
  const { btree_gist } = await import('@electric-sql/pglite/contrib/btree_gist');
  const { citext } = await import('@electric-sql/pglite/contrib/citext');
  const { pgcrypto } = await import('@electric-sql/pglite/contrib/pgcrypto');
  const { uuid_ossp } = await import('@electric-sql/pglite/contrib/uuid_ossp');

  const pglite = await PGlite.create({
    loadDataDir: template,
    extensions: { btree_gist, citext, pgcrypto, uuid_ossp },
  });
  const session = new PGliteSession(pglite);

  return {
    options: {
      type: 'postgres',
      username: 'postgres',
      database: 'postgres',
      ssl: false,
      // PGlite has one session, so a second connection could only wait for the first.
      poolSize: 1,
      extra: { stream: () => new PGliteSocket(session), idleTimeoutMillis: 0 },
    },
    close: () => session.close(),
  };
}
