import pg from 'pg';
import { Column, DataSource, Entity, PrimaryColumn } from 'typeorm';
import { createDatabase, hasServer } from '../support/database.js';
import { blockers, outline, startScriptedApp, type Lab } from '../support/scripted-app.js';

@Entity()
class Note {
  @PrimaryColumn() id: string;
  @Column({ default: '' }) text: string;
}

let lab: Lab;

beforeAll(async () => {
  lab = await startScriptedApp({ entities: [Note], orm: { cache: { duration: 600_000 } } });
});
afterAll(() => lab.close());
beforeEach(() => lab.reset("INSERT INTO note VALUES ('a', 'old')"));

const change = () => lab.dataSource.query("UPDATE note SET text = 'new'");
const cached = (db) => db.manager.find(Note, { cache: { id: 'notes', milliseconds: 600_000 } });
// Outside a transaction TypeORM stores a result on a second connection, which a pool of one lacks.
const fillCache = () => lab.dataSource.transaction((manager) => cached({ manager }));
const cacheRows = async () => (await lab.dataSource.query('SELECT 1 FROM "query-result-cache"')).length;

describe('a cached find', () => {
  it('writes nothing to the cache', async () => {
    const { plan } = await lab.run(cached);
    expect([outline(plan), await cacheRows()]).toEqual([[], 0]);
  });

  it('reads the table, so that a change makes the plan stale', async () => {
    await fillCache();
    expect(await cacheRows()).toBe(1);
    const plan = await lab.preview(cached);
    await change();
    expect((await lab.execute(plan)).body.code).toBe('plan_stale');
  });

  it.each([
    ['remove', (db) => db.queryResultCache.remove(['notes'])],
    ['clear', (db) => db.queryResultCache.clear()],
  ])('is evicted by %s only after the commit', async (_name, evict) => {
    await fillCache();
    const { plan } = await lab.run(evict);
    expect([outline(plan), await cacheRows()]).toEqual([[], 0]);
  });
});

describe('a streamed query', () => {
  const stream = (db) =>
    db.manager.createQueryBuilder(Note, 'n').where('n.id <> :id', { id: 'z' }).orderBy('n.id').stream();

  it("sees the handler's writes, and lets it write as it reads", async () => {
    const { plan } = await lab.run(async (db) => {
      await db.manager.insert(Note, { id: 'b' });
      for await (const { n_id } of await stream(db)) await db.manager.insert(Note, { id: `${n_id}2` });
    });
    expect(outline(plan)).toEqual(['insert note x3']);
  });

  it('makes the plan stale when its rows change', async () => {
    const plan = await lab.preview(async (db) => (await stream(db)).toArray());
    await change();
    expect((await lab.execute(plan)).body.code).toBe('plan_stale');
  });
});

const others: [string, boolean, (options) => Promise<{ query; close }>][] = [
  [
    'a second DataSource',
    true,
    async (options) => {
      const other = await new DataSource(options).initialize();
      return { query: (...args: [string]) => other.query(...args), close: () => other.destroy() };
    },
  ],
  [
    'a DataSource of another driver (needs a server)',
    hasServer,
    async (options) => {
      // This driver speaks PostgreSQL's protocol, but the rest of initialize() needs CockroachDB itself.
      const other = new DataSource({ ...options, type: 'cockroachdb' });
      await other.driver.connect();
      return { query: (...args: [string]) => other.query(...args), close: () => other.driver.disconnect() };
    },
  ],
  [
    'a pg Pool',
    true,
    async ({ url, username: user, database, extra }) => {
      const pool = new pg.Pool({ connectionString: url, user, database, ...extra, max: 1, maxUses: 2 });
      return {
        query: async (...args: [string]) => (await pool.query(...args)).rows,
        close: () => pool.end(),
      };
    },
  ],
];

for (const [name, available, open] of others)
  (available ? describe : describe.skip)(name, () => {
    let database, other;
    beforeAll(async () => {
      database = await createDatabase();
      other = await open(database.options);
      await other.query(`CREATE TABLE audit (n int); INSERT INTO audit VALUES (1);
      CREATE FUNCTION bump() RETURNS void LANGUAGE sql AS 'UPDATE audit SET n = n + 1'`);
    });
    afterAll(async () => {
      await other.close();
      await database.close();
    });

    it('is read, as an assumption', async () => {
      const { plan, returned } = await lab.run(() => other.query('SELECT n FROM audit WHERE n = $1', [1]));
      expect([returned, plan.assumptions]).toMatchObject([
        [{ n: 1 }],
        [{ dependency: 'second-data-source' }],
      ]);
    });

    it.each([
      'DELETE FROM audit',
      'WITH gone AS (DELETE FROM audit RETURNING n) SELECT * FROM gone',
      ...(name.includes('another driver') ? [] : ['SELECT bump()']),
    ])('refuses %s, caught or unawaited', async (sql) => {
      for (const handler of [() => other.query(sql).catch(() => 'ignored'), () => void other.query(sql)])
        expect(blockers(await lab.preview(handler))).toEqual(['unsupported_statement']);
      expect(await other.query('SELECT n FROM audit')).toEqual([{ n: 1 }]);
    });
  });
