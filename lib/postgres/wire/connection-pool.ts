import type { ClientBase } from 'pg';
import { Connection } from './connection.js';
import { ConnectionLost } from './errors.js';
import type { Parameter, Result } from './pipeline.js';

/** Takes a client from the app's pool. Releasing it with an error discards it. */
export type Acquire = () => Promise<readonly [client: ClientBase, release: (error?: Error) => void]>;

/** Lets the current transaction commit without waiting for the disk. For writes that a crash may safely lose. */
export const WITHOUT_FSYNC = `SELECT set_config('synchronous_commit', 'off', true)`;

/** The app's connection pool, as the library uses it: one connection at a time, never left in a transaction. */
export class ConnectionPool {
  constructor(private readonly acquire: Acquire) {}

  query(text: string, values?: readonly Parameter[]): Promise<Result> {
    return this.use((connection) => connection.query(text, values));
  }

  queryWithoutFsync(text: string, values: readonly Parameter[]): Promise<Result> {
    return this.use((connection) => {
      connection.defer(WITHOUT_FSYNC);
      return connection.query(text, values);
    });
  }

  /** Lends a connection to `work`, which must end any transaction that it opens. A throw rolls it back. */
  async use<T>(work: (connection: Connection) => Promise<T>): Promise<T> {
    const [client, release] = await this.acquire().catch((error: unknown) => {
      throw isUnreachable(error) ? new ConnectionLost(error) : error;
    });
    const connection = new Connection(client);
    let broken: Error | undefined;
    const markBroken = (error: Error): void => void (broken = error);
    client.on('error', markBroken);
    try {
      return await work(connection);
    } catch (error) {
      await connection.rollback().catch(markBroken);
      throw error;
    } finally {
      connection.close();
      broken ??= connection.timedOut;
      if (!broken) client.off('error', markBroken);
      release(broken);
    }
  }
}

function isUnreachable(error: unknown): error is Error {
  const { code = '', message = '' } = error as Partial<NodeJS.ErrnoException>;
  return /^(E[A-Z_]+|53300)$/.test(code) || /Connection terminated|timeout/i.test(message);
}
