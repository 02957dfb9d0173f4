import { randomBytes } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import pg from 'pg';
import { type TestDatabase, startEmbeddedDatabase } from 'nestjs-plannable/testing';

export type Database = TestDatabase;

const serverUrl = process.env.DATABASE_URL;

/** Whether tests run on a PostgreSQL server. Races need one: the embedded database has a single session. */
export const hasServer: boolean = Boolean(serverUrl);

/** An empty database of the caller's own: on the server at `DATABASE_URL`, or else embedded. */
export async function createDatabase(): Promise<TestDatabase> {
  if (serverUrl) return createOnServer(serverUrl);
  const template = process.env.PGLITE_TEMPLATE;
  return startEmbeddedDatabase(template ? new Blob([await readFile(template)]) : undefined);
}

async function createOnServer(server: string): Promise<TestDatabase> {
  const name = `plannable_test_${randomBytes(8).toString('hex')}`;
  await administer(server, `CREATE DATABASE ${name} TEMPLATE template0`);

  const url = new URL(server);
  url.pathname = `/${name}`;
  return {
    options: { type: 'postgres', url: url.href },
    close: () => administer(server, `DROP DATABASE IF EXISTS ${name} WITH (FORCE)`),
  };
}

async function administer(server: string, sql: string): Promise<void> {
  const client = new pg.Client(server);
  await client.connect();
  try {
    await client.query(sql);
  } finally {
    await client.end();
  }
}
