import { outline, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { codes, expectAgreement, type Step } from './agreement.js';

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp()));
afterAll(() => lab.close());

const SHOP = `
  CREATE TABLE item (id int PRIMARY KEY, sku text UNIQUE, price numeric(6,2) NOT NULL DEFAULT 1, stock int DEFAULT 0, meta json);
  CREATE TABLE delivery (item_id int, quantity int);
  CREATE VIEW stocked AS SELECT id, stock FROM item WHERE stock > 0;
  CREATE VIEW total AS SELECT sum(stock) AS units FROM stocked;
  INSERT INTO item VALUES (1, 'a', 1.5, 5), (2, 'b', 2.5, 0), (3, 'c', 3.5, 7);
  INSERT INTO delivery VALUES (1, 10), (2, 20), (2, 20), (9, 90)`;
const ITEMS = 'SELECT * FROM item ORDER BY id';

const cases: [string, Step[], string[]][] = [
  [
    'VALUES with defaults',
    [[`INSERT INTO item VALUES (4, $1, DEFAULT), (5, 'e', 2.555) RETURNING *`, 'd']],
    ['insert item x2'],
  ],
  [
    'INSERT ... SELECT',
    [`INSERT INTO item (id, sku) SELECT id + 10, sku || '2' FROM item ORDER BY id RETURNING id`],
    ['insert item x3'],
  ],
  [
    'INSERT ... SELECT of a star',
    ['INSERT INTO delivery SELECT * FROM delivery', 'SELECT count(*) FROM delivery'],
    ['insert delivery x4'],
  ],
  [
    'a parameter whose type comes from its other use',
    [['INSERT INTO item (id) SELECT $1 WHERE NOT EXISTS (SELECT FROM item WHERE id = $1)', 4]],
    ['insert item x1'],
  ],
  [
    'DEFAULT VALUES in a table with no key',
    ['INSERT INTO delivery DEFAULT VALUES RETURNING *'],
    ['insert delivery x1'],
  ],
  [
    'a set-returning function in VALUES',
    [['INSERT INTO item (id) VALUES (unnest($1::int[]))', [7, 8]]],
    ['insert item x2'],
  ],
  [
    'UPDATE ... FROM',
    [
      'UPDATE item i SET stock = stock + d.quantity FROM delivery d WHERE d.item_id = i.id AND i.id = 1 RETURNING *',
    ],
    ['update item x1'],
  ],
  [
    'UPDATE ... FROM with equal matches',
    ['UPDATE item SET stock = quantity FROM delivery WHERE item_id = id AND id = 2'],
    ['update item x1'],
  ],
  [
    'DELETE ... USING',
    ['DELETE FROM item USING delivery d WHERE d.item_id = id AND id = 1 RETURNING id, d.quantity'],
    ['delete item x1'],
  ],
  [
    'a multi-column SET',
    [`UPDATE item SET (stock, price) = (stock + 1, DEFAULT), (sku) = ROW(upper(sku)) WHERE id < 3`],
    ['update item x2'],
  ],
  [
    'a multi-column SET from a subquery',
    ['UPDATE item SET (stock, sku) = (SELECT max(quantity), NULL FROM delivery WHERE item_id = id)'],
    ['update item x3'],
  ],
  ['a swap of two columns', ['UPDATE item SET stock = price, price = stock'], ['update item x3']],
  [
    'IS DISTINCT FROM before FROM',
    [`UPDATE item SET sku = sku IS DISTINCT FROM 'a' FROM delivery WHERE id = item_id AND id = 1`],
    ['update item x1'],
  ],
  [
    'a recursive CTE',
    [
      'WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 12) INSERT INTO item (id) SELECT i FROM n',
    ],
    ['insert item x3'],
  ],
  [
    'a CTE named like the table',
    [
      'DELETE FROM item WHERE id = 1',
      'WITH item AS (SELECT id + 100 AS id FROM item) SELECT * FROM item ORDER BY 1',
    ],
    ['delete item x1'],
  ],
  [
    'a quoted CTE',
    [
      'DELETE FROM item WHERE id = 1',
      'WITH "Item" AS (SELECT id FROM public.item) SELECT * FROM "Item" ORDER BY 1',
    ],
    ['delete item x1'],
  ],
  [
    'RETURNING expressions',
    [
      `UPDATE item SET stock = 9 WHERE id = 1 RETURNING stock * price AS worth, to_jsonb(item), (SELECT stock FROM item i WHERE i.id = item.id) AS old`,
    ],
    ['update item x1'],
  ],
  [
    'a whole-row value after a write',
    ['UPDATE item SET stock = 1', 'UPDATE item SET meta = to_json(item)'],
    ['update item x3'],
  ],
  [
    'a key change',
    ['UPDATE item SET id = id + 10 WHERE id < 3', 'UPDATE item SET stock = 1 WHERE id = 11'],
    ['update item x2'],
  ],
  [
    'equal rows in a table with no key',
    [
      'UPDATE delivery SET quantity = 1 WHERE item_id = 2',
      'DELETE FROM delivery WHERE item_id = 9',
      'SELECT * FROM delivery ORDER BY 1',
    ],
    ['update delivery x2', 'delete delivery x1'],
  ],
  [
    'insert, then update',
    ['INSERT INTO item (id) VALUES (4)', 'UPDATE item SET stock = 4 WHERE id = 4'],
    ['insert item x1'],
  ],
  ['insert, then delete', ['INSERT INTO item (id) VALUES (4)', 'DELETE FROM item WHERE id = 4'], []],
  [
    'delete, then insert',
    ['DELETE FROM item WHERE id = 1', `INSERT INTO item (id, sku) VALUES (1, 'a')`],
    ['update item x1'],
  ],
  ['an update that changes nothing', ['UPDATE item SET stock = stock'], []],
  [
    'views over a changed table',
    [
      'UPDATE item SET stock = 100 WHERE id = 2',
      'SELECT * FROM total',
      'SELECT s.* FROM stocked s ORDER BY id',
    ],
    ['update item x1'],
  ],
  [
    'GROUP BY a key after a write',
    [
      'UPDATE item SET stock = 1',
      'SELECT i.sku, i.stock, count(d.*) FROM item i LEFT JOIN delivery d ON d.item_id = i.id GROUP BY i.id ORDER BY i.id',
      'SELECT id, sku FROM item GROUP BY 1 ORDER BY 1',
    ],
    ['update item x3'],
  ],
  [
    'GROUP BY a key, with a json column',
    [
      `UPDATE item SET meta = '{"b": 1,  "a": 2}'`,
      'SELECT i.id, i.meta, i.meta::text AS raw, count(d.*) FROM item i LEFT JOIN delivery d ON d.item_id = i.id GROUP BY i.id ORDER BY i.id',
      'SELECT i.*, count(*) FROM item i GROUP BY i.id ORDER BY i.id',
    ],
    ['update item x3'],
  ],
  [
    'schema-qualified columns',
    [
      'UPDATE public.item SET stock = 1 WHERE public.item.id = 1',
      'UPDATE public.item SET stock = public.item.stock + 1',
      'SELECT public.item.stock FROM public.item ORDER BY 1',
    ],
    ['update item x3'],
  ],
  [
    'comments, a semicolon and Unicode',
    [`/* é */ UPDATE item -- 漢\n SET sku = '😀;' /* , */ WHERE id = 1; -- done`],
    ['update item x1'],
  ],
  [
    'operators that a printer would regroup',
    ['UPDATE item SET stock = 1 WHERE (id = 1 OR id = 2) IN (true) AND (NOT stock > 0) IS NOT NULL'],
    ['update item x2'],
  ],
  [
    'locking reads',
    [
      'SELECT id FROM item WHERE id = 1 FOR UPDATE',
      'UPDATE item SET stock = 0',
      'SELECT i.id FROM item i, delivery d WHERE i.id = 1 AND d.quantity = 10 FOR NO KEY UPDATE OF i, d SKIP LOCKED',
    ],
    ['update item x2'],
  ],
  [
    'advisory and table locks',
    [
      {
        transaction: [
          ['SELECT pg_advisory_xact_lock($1), pg_try_advisory_xact_lock(2)', 1],
          'LOCK TABLE delivery',
          'DELETE FROM item',
        ],
      },
    ],
    ['delete item x3'],
  ],
  [
    'savepoints',
    [
      {
        transaction: [
          'UPDATE item SET stock = 1 WHERE id = 1',
          'SAVEPOINT "A"',
          'DELETE FROM item',
          'SELECT 1/0',
          'SELECT 1',
          'ROLLBACK TO "A"',
          'SAVEPOINT b',
          'DELETE FROM item WHERE id = 2',
          'RELEASE b',
          'ROLLBACK TO b',
          'ROLLBACK TO "A"',
        ],
      },
    ],
    ['update item x1'],
  ],
  [
    'a transaction that fails',
    [{ transaction: ['DELETE FROM item WHERE id = 2', 'INSERT INTO item (id) VALUES (1)', 'SELECT 1'] }],
    [],
  ],
  [
    'DO NOTHING, row by row',
    [
      `INSERT INTO item (id, sku) VALUES (1, 'x'), (4, 'x'), (5, 'x'), (5, 'y'), (6, 'a') ON CONFLICT DO NOTHING RETURNING id, sku`,
    ],
    ['insert item x2'],
  ],
  [
    'DO NOTHING on one index',
    [
      `INSERT INTO item (id, sku) VALUES (4, 'a') ON CONFLICT (id) DO NOTHING`,
      `INSERT INTO item (id, sku) VALUES (4, 'a') ON CONFLICT ON CONSTRAINT item_sku_key DO NOTHING`,
    ],
    [],
  ],
  [
    'DO UPDATE',
    [
      `INSERT INTO item AS i (id, stock) VALUES (4, 4), (1, 1), (2, 2) ON CONFLICT (id) DO UPDATE SET stock = i.stock + excluded.stock WHERE i.stock > 0 RETURNING id, stock`,
    ],
    ['update item x1', 'insert item x1'],
  ],
  [
    'DO UPDATE that changes the key',
    [`INSERT INTO item (id, sku) VALUES (7, 'a'), (8, 'z') ON CONFLICT (sku) DO UPDATE SET id = excluded.id`],
    ['update item x1', 'insert item x1'],
  ],
  [
    'DO UPDATE of one row twice',
    [
      'INSERT INTO item (id) VALUES (1), (1) ON CONFLICT (id) DO UPDATE SET stock = 1',
      'INSERT INTO item (id) VALUES (4), (4) ON CONFLICT (id) DO UPDATE SET stock = 1',
    ],
    [],
  ],
  [
    'whether an upsert inserted',
    [
      'INSERT INTO item (id) VALUES (1), (4) ON CONFLICT (id) DO UPDATE SET stock = 1 RETURNING id, (xmax = 0) AS inserted',
    ],
    ['update item x1', 'insert item x1'],
  ],
  [
    'mistakes that only the real statement shows',
    [
      `UPDATE item SET stock = 'x'::text`,
      'UPDATE item SET nope = 1',
      'DELETE FROM nowhere',
      'SELEC 1',
      'INSERT INTO item (id) VALUES (9) ON CONFLICT (stock) DO NOTHING',
    ],
    [],
  ],
];

describe('a preview gives what PostgreSQL does for', () => {
  it.each(cases)('%s', async (_name, steps, changes) => {
    const { plan } = await expectAgreement(lab, SHOP, [...steps, ITEMS]);
    expect(outline(plan)).toEqual(changes);
  });

  it('SET LOCAL, which ends with its transaction', async () => {
    const schema = `${SHOP}; DROP SCHEMA IF EXISTS "Other" CASCADE; CREATE SCHEMA "Other"; CREATE TABLE "Other".item (id int PRIMARY KEY); INSERT INTO "Other".item VALUES (1), (2)`;
    const inOther = [
      'SET LOCAL search_path = "Other"',
      [`SELECT set_config('app.tenant', $1, true)`, 't1'],
      'SELECT * FROM item ORDER BY 1',
      'DELETE FROM item WHERE id = 1',
      `SELECT current_setting('app.tenant')`,
    ];
    const { plan } = await expectAgreement(lab, schema, [
      { transaction: inOther },
      'DELETE FROM item WHERE id = 2',
      `SELECT current_setting('app.tenant')`,
    ]);
    expect(outline(plan)).toEqual(['delete Other.item x1', 'delete item x1']);
  });

  it('a time zone that changes between two writes', async () => {
    const schema = `CREATE TABLE event (id int PRIMARY KEY, at timestamptz, n int); INSERT INTO event VALUES (1, '2020-01-01 00:00:00.12Z', 0)`;
    const steps = [
      { transaction: [`SET LOCAL TIME ZONE 'Asia/Kolkata'`, 'UPDATE event SET n = 1 RETURNING at::text'] },
      'UPDATE event SET n = 2',
    ];
    const { plan } = await expectAgreement(lab, schema, steps);
    expect(plan.changes[0].columns).toEqual(['n']);
  });

  it('a missing privilege', async () => {
    const schema = `${SHOP}; GRANT USAGE ON SCHEMA public TO pg_monitor; GRANT SELECT, UPDATE (stock) ON item TO pg_monitor`;
    const asReader = (text) => ({ transaction: ['SET LOCAL ROLE pg_monitor', text] });
    const steps = ['DELETE FROM item', 'UPDATE item SET price = 1', 'UPDATE item SET stock = 1'].map(
      asReader,
    );
    const { outcomes } = await expectAgreement(lab, schema, steps);
    expect(codes(outcomes).filter((code) => code === '42501')).toHaveLength(2);
  });
});
