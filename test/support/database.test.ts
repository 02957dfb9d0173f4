import pg from 'pg';
import { DataSource } from 'typeorm';
import { createDatabase, type Database } from './database.js';
import { dump } from './dump.js';

let database: Database;
let dataSource: DataSource;

beforeAll(async () => {
  database = await createDatabase();
  dataSource = await new DataSource(database.options).initialize();
  await dataSource.query('CREATE TABLE note (id serial PRIMARY KEY, body text)');
});

beforeEach(() => dataSource.query('TRUNCATE note RESTART IDENTITY'));

afterAll(async () => {
  await dataSource.destroy();
  await database.close();
});

async function connect(): Promise<pg.Client> {
  const { url, username, extra } = database.options;
  const client = new pg.Client({ connectionString: url, user: username, ...extra });
  await client.connect();
  return client;
}

/** Sends the statements before a single Sync, and lists what the server answers. */
function pipeline(client: pg.Client, statements: string[]): Promise<string[]> {
  const { connection } = client;
  const answers: string[] = [];
  return new Promise((resolve) => {
    client.query({
      submit() {
        for (const text of statements) {
          connection.parse({ name: '', text, types: [] }, true);
          connection.bind({}, true);
          connection.execute({}, true);
        }
        connection.sync();
        connection.once('readyForQuery', () => resolve(answers));
      },
      handleDataRow: ({ fields }: { fields: string[] }) => answers.push(fields.join()),
      handleError: ({ code }: pg.DatabaseError) => answers.push(`error ${code}`),
      handleCommandComplete() {},
      handleReadyForQuery() {},
    });
  });
}

describe('the test database', () => {
  it('answers a pipeline in order', async () => {
    const client = await connect();
    expect(await pipeline(client, ['SELECT 1', 'SELECT 2', 'SELECT 3'])).toEqual(['1', '2', '3']);
    await client.end();
  });

  it.each([
    ['SELECT 1 / (random() * 0)::int', '22012'],
    ['SELEC 1', '42601'],
  ])('skips and rolls back the rest of a pipeline after %s', async (failing, code) => {
    const client = await connect();
    let readies = 0;
    client.connection.on('readyForQuery', () => readies++);

    const answers = await pipeline(client, [
      `INSERT INTO note DEFAULT VALUES RETURNING id`,
      failing,
      'SELECT 3',
    ]);

    expect(answers).toEqual(['1', `error ${code}`]);
    expect((await client.query('SELECT id FROM note WHERE id > $1', [0])).rows).toEqual([]);
    expect(readies).toBe(2);
    await client.end();
  });

  it('carries values of many megabytes both ways', async () => {
    const body = 'é0123456'.repeat(1_000_000);
    const [row] = await dataSource.query('SELECT $1::text AS body', [body]);
    expect(row.body === body).toBe(true);
  });

  it('accepts messages split at any byte', async () => {
    const client = await connect();
    const { stream } = client.connection;
    const write = stream.write.bind(stream);
    stream.write = (bytes: Buffer) => [...bytes].map((byte) => write(Buffer.of(byte))).every(Boolean);

    expect((await client.query('SELECT $1::int AS n', [7])).rows).toEqual([{ n: 7 }]);
    stream.write = write;
    await client.end();
  });

  it('rolls back the transaction of a connection that is cut, and accepts a new one', async () => {
    const cut = await connect();
    cut.on('error', () => {});
    await cut.query(`BEGIN; INSERT INTO note (body) VALUES ('lost')`);
    cut.connection.stream.destroy();

    const client = await connect();
    expect((await client.query('SELECT * FROM note')).rows).toEqual([]);
    await client.end();
  });

  it('gives a reconnecting pool a clean session', async () => {
    await dataSource.query(`SET lock_timeout = '7s'`);
    await dataSource.destroy();
    await dataSource.initialize();

    expect(await dataSource.query('SHOW lock_timeout')).toEqual([{ lock_timeout: '0' }]);
    expect(await dataSource.query('SELECT * FROM note')).toEqual([]);
  });

  it("keeps one connection out of another's transaction", async () => {
    const client = await connect();
    await client.query(`BEGIN; INSERT INTO note (body) VALUES ('uncommitted')`);
    const seen = dataSource.query('SELECT * FROM note');
    await client.query('SELECT pg_sleep(0.05)');
    await client.query('ROLLBACK');

    expect(await seen).toEqual([]);
    await client.end();
  });

  it.each(['uuid-ossp', 'pgcrypto', 'citext', 'btree_gist'])('offers the %s extension', async (name) => {
    await dataSource.query(`CREATE EXTENSION "${name}"`);
    expect(await dataSource.query('SELECT 1 FROM pg_extension WHERE extname = $1', [name])).toHaveLength(1);
  });
});

describe('dump', () => {
  it("lists rows in order and sequences, in every schema but the library's", async () => {
    await dataSource.query(`
      CREATE SCHEMA plannable; CREATE TABLE plannable.plan (id serial);
      CREATE SCHEMA billing; CREATE TABLE billing."Invoice" ("Total" numeric);
      INSERT INTO billing."Invoice" VALUES (1.50);
      INSERT INTO note VALUES (10, NULL), (9, 'nine');
      SELECT nextval('note_id_seq')`);

    expect(await dump(dataSource)).toEqual({
      tables: {
        'billing.Invoice': [{ Total: '1.50' }],
        'public.note': [
          { id: '9', body: 'nine' },
          { id: '10', body: null },
        ],
      },
      sequences: { 'public.note_id_seq': { last_value: '1', is_called: true } },
    });
  });
});
