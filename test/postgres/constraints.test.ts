import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { codes, expectAgreement, type Step } from './agreement.js';

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp()));
afterAll(() => lab.close());

const PARTITIONED = `
  CREATE TABLE t (id int, region text, n int CHECK (n > 0), PRIMARY KEY (id, region)) PARTITION BY LIST (region);
  CREATE TABLE t_eu PARTITION OF t FOR VALUES IN ('eu');
  CREATE TABLE t_us (n int CONSTRAINT t_n_check CHECK (n > 0), region text NOT NULL, id int NOT NULL);
  ALTER TABLE t ATTACH PARTITION t_us FOR VALUES IN ('us');
  CREATE UNIQUE INDEX only_eu ON t_eu (n);
  INSERT INTO t VALUES (1, 'eu', 1), (2, 'us', 2)`;

const DEFERRED = `
  CREATE TABLE p (id int PRIMARY KEY);
  CREATE TABLE t (id int PRIMARY KEY, p int REFERENCES p DEFERRABLE INITIALLY DEFERRED, place int UNIQUE DEFERRABLE);
  INSERT INTO p VALUES (1); INSERT INTO t VALUES (1, 1, 1), (2, 1, 2)`;

const cases: [string, string, Step[], string[]][] = [
  [
    'not null',
    'CREATE TABLE t (a int NOT NULL, b int NOT NULL)',
    ['INSERT INTO t VALUES (1, 1)', 'INSERT INTO t (a) VALUES (1)', 'UPDATE t SET a = NULL, b = NULL'],
    ['ok', '23502', '23502'],
  ],
  [
    'checks, in the order of their names',
    'CREATE TABLE t (a int CONSTRAINT z CHECK (a > 0) CONSTRAINT y CHECK (a > 5))',
    ['INSERT INTO t VALUES (NULL), (6)', 'INSERT INTO t VALUES (0)', 'UPDATE t SET a = a - 1'],
    ['ok', '23514', '23514'],
  ],
  [
    'a check that old rows break',
    'CREATE TABLE t (a int, b int); INSERT INTO t VALUES (0, 0); ALTER TABLE t ADD CHECK (a > 0) NOT VALID',
    ['UPDATE t SET b = 1'],
    ['23514'],
  ],
  [
    'unique, against stored, pending and fellow rows',
    'CREATE TABLE t (a int UNIQUE); INSERT INTO t VALUES (1)',
    [
      'INSERT INTO t VALUES (1)',
      'INSERT INTO t VALUES (2), (NULL), (NULL)',
      'INSERT INTO t VALUES (2)',
      'INSERT INTO t VALUES (3), (3)',
      'DELETE FROM t WHERE a = 1',
      'INSERT INTO t VALUES (1)',
    ],
    ['23505', 'ok', '23505', '23505', 'ok', 'ok'],
  ],
  [
    'values that are equal and written differently',
    'CREATE TABLE t (a numeric UNIQUE, b char(3) UNIQUE)',
    [`INSERT INTO t VALUES (1.0, 'a')`, 'INSERT INTO t (a) VALUES (1.00)', `INSERT INTO t (b) VALUES ('a ')`],
    ['ok', '23505', '23505'],
  ],
  [
    'citext',
    'CREATE EXTENSION citext; CREATE TABLE t (a citext UNIQUE)',
    [`INSERT INTO t VALUES ('a')`, `INSERT INTO t VALUES ('A')`, `SELECT * FROM t WHERE a = 'A'`],
    ['ok', '23505', 'ok'],
  ],
  [
    'a partial expression index',
    `CREATE TABLE t (a text, gone boolean); CREATE UNIQUE INDEX live ON t (lower(a)) WHERE NOT gone; INSERT INTO t VALUES ('a', false)`,
    [
      `INSERT INTO t VALUES ('A', true)`,
      'UPDATE t SET gone = false',
      `INSERT INTO t VALUES ('A', false) ON CONFLICT (lower(a)) WHERE NOT gone DO UPDATE SET gone = true`,
      `INSERT INTO t VALUES ('A', false)`,
    ],
    ['ok', '23505', 'ok', 'ok'],
  ],
  [
    'NULLS NOT DISTINCT',
    'CREATE TABLE t (a int, b int, UNIQUE NULLS NOT DISTINCT (a, b))',
    [
      'INSERT INTO t VALUES (1, NULL), (2, NULL)',
      'INSERT INTO t VALUES (1, NULL)',
      'INSERT INTO t VALUES (NULL, NULL), (NULL, NULL)',
    ],
    ['ok', '23505', '23505'],
  ],
  [
    'an exclusion constraint',
    `CREATE EXTENSION btree_gist; CREATE TABLE t (room int, during int4range, EXCLUDE USING gist (room WITH =, during WITH &&)); INSERT INTO t VALUES (1, '[1,5)')`,
    [
      `INSERT INTO t VALUES (1, '[4,6)')`,
      `INSERT INTO t VALUES (2, '[1,3)'), (2, '[2,5)'), (2, '[4,6)') ON CONFLICT DO NOTHING RETURNING during`,
      `UPDATE t SET during = '[1,6)' WHERE room = 1`,
    ],
    ['23P01', 'ok', 'ok'],
  ],
  [
    'lengths, which a cast would truncate',
    'CREATE DOMAIN short AS varchar(2); CREATE TABLE t (a varchar(2), b char(2), c varchar(2)[], d short, e bit(2), f short[])',
    [
      `INSERT INTO t VALUES ('a   ', 'b', '{c}', 'd', '01', '{f}') RETURNING *`,
      ...['a', 'b', 'd'].map((column) => `UPDATE t SET ${column} = a || 'xyz'`),
      `UPDATE t SET c = ARRAY[a || 'xyz']`,
      `UPDATE t SET e = e || e`,
      `UPDATE t SET f = ARRAY[a || 'xyz']`,
    ],
    ['ok', '22001', '22001', '22001', '22001', '22026', '22001'],
  ],
  [
    'assignment casts',
    'CREATE TABLE t (a smallint, b numeric(3,1), c text, d timestamp(0), e date)',
    [
      `INSERT INTO t VALUES (1.5, 1.26, true, '2020-01-01 00:00:00.6', '2020-01-01 10:00'::timestamp) RETURNING *`,
      'UPDATE t SET a = a * 20000::int',
      'UPDATE t SET b = b * 100',
    ],
    ['ok', '22003', '22003'],
  ],
  [
    'domains and enums',
    `CREATE TYPE mood AS ENUM ('up', 'down'); CREATE DOMAIN positive AS int NOT NULL DEFAULT 3 CHECK (VALUE > 0); CREATE TABLE t (a positive, b mood)`,
    [
      `INSERT INTO t (b) VALUES ('up') RETURNING *`,
      'UPDATE t SET a = a - 3',
      'UPDATE t SET a = NULL',
      [`UPDATE t SET b = $1`, 'sideways'],
      `SELECT * FROM t WHERE b < 'down'`,
    ],
    ['ok', '23514', '23502', '22P02', 'ok'],
  ],
  [
    'generated and identity columns',
    'CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, a int, b int GENERATED ALWAYS AS (a * 2) STORED UNIQUE CHECK (b < 10))',
    [
      'INSERT INTO t (a) VALUES (1) RETURNING b',
      'UPDATE t SET a = 2 RETURNING b',
      'UPDATE t SET a = 5',
      'UPDATE t SET b = 1',
      'INSERT INTO t (id) VALUES (7)',
      'INSERT INTO t (id) OVERRIDING SYSTEM VALUE VALUES (7) RETURNING id',
      'INSERT INTO t (a) VALUES (2)',
    ],
    ['ok', 'ok', '23514', '428C9', '428C9', 'ok', '23505'],
  ],
  [
    'foreign keys, with pending parents',
    'CREATE TABLE p (a int, b int, PRIMARY KEY (a, b)); CREATE TABLE t (a int, b int, FOREIGN KEY (a, b) REFERENCES p); CREATE TABLE f (a int, b int, FOREIGN KEY (a, b) REFERENCES p MATCH FULL)',
    [
      'INSERT INTO t VALUES (1, 1)',
      'INSERT INTO t VALUES (1, NULL)',
      'INSERT INTO f VALUES (1, NULL)',
      'INSERT INTO p VALUES (1, 1)',
      'INSERT INTO t VALUES (1, 1)',
      'DELETE FROM p',
      'UPDATE p SET b = 2',
    ],
    ['23503', 'ok', '23503', 'ok', 'ok', '23503', '23503'],
  ],
  [
    'a deferred key, at the end of each transaction',
    DEFERRED,
    [
      'INSERT INTO t VALUES (3, 9)',
      { transaction: ['INSERT INTO t VALUES (3, 2)', 'INSERT INTO p VALUES (2)'] },
      { transaction: ['DELETE FROM p WHERE id = 1', 'INSERT INTO p VALUES (1)'] },
      { transaction: ['DELETE FROM p'] },
    ],
    ['23503', 'ok', 'ok', 'committed', 'ok', 'ok', 'committed', 'ok', '23503'],
  ],
  [
    'a deferrable unique constraint',
    DEFERRED,
    [
      'UPDATE t SET place = 3 - place',
      'UPDATE t SET place = 1',
      {
        transaction: [
          'SET CONSTRAINTS ALL DEFERRED',
          'UPDATE t SET place = 1',
          'UPDATE t SET place = 2 WHERE id = 2',
        ],
      },
      {
        transaction: [
          'SET CONSTRAINTS t_place_key DEFERRED',
          'UPDATE t SET place = 1',
          'SET CONSTRAINTS ALL IMMEDIATE',
        ],
      },
    ],
    ['ok', '23505', 'ok', 'ok', 'ok', 'committed', 'ok', 'ok', '23505', 'committed'],
  ],
  [
    'partitions, which errors name',
    PARTITIONED,
    [
      `INSERT INTO t VALUES (1, 'asia', 1)`,
      `INSERT INTO t VALUES (2, 'us', 1)`,
      `INSERT INTO t VALUES (3, 'us', 0)`,
      `INSERT INTO t VALUES (3, 'eu', 1)`,
      `INSERT INTO t VALUES (3, 'us', 1)`,
      `UPDATE t SET region = 'eu' WHERE id = 2`,
      'SELECT * FROM t_us ORDER BY id',
      'SELECT * FROM t_eu ORDER BY id',
    ],
    ['23514', '23505', '23514', '23505', 'ok', 'ok', 'ok', 'ok'],
  ],
  [
    'a write straight to a partition',
    PARTITIONED,
    [
      `INSERT INTO t_us VALUES (5, 'eu', 5)`,
      `INSERT INTO t_us VALUES (5, 'us', 5)`,
      'SELECT * FROM t_us ORDER BY id',
      'SELECT * FROM t ORDER BY id',
      `UPDATE t SET n = 6 WHERE id = 5`,
      'DELETE FROM t_eu',
    ],
    ['23514', 'ok', 'ok', 'ok', 'ok', 'ok'],
  ],
];

describe('a preview raises what PostgreSQL raises for', () => {
  it.each(cases)('%s', async (_name, schema, steps, expected) => {
    const { outcomes } = await expectAgreement(lab, schema, steps);
    expect(codes(outcomes)).toEqual(expected);
  });
});

describe('a violation that ends the handler', () => {
  it.each([
    ['unique_violation', `INSERT INTO t VALUES ('marker', 1, NULL), ('marker', 1, NULL)`],
    ['not_null_violation', `INSERT INTO t VALUES ('marker', NULL, NULL)`],
    ['check_violation', `INSERT INTO t VALUES ('marker', 0, NULL)`],
    ['foreign_key_violation', `INSERT INTO t VALUES ('a', 1, 'marker')`],
  ])('is the blocker %s, and shows no value', async (code, text) => {
    await lab.reset(
      'CREATE TABLE t (id text PRIMARY KEY, n int NOT NULL CHECK (n > 0), parent text REFERENCES t)',
    );
    const plan = await lab.preview((dataSource) => dataSource.query(text));
    expect(plan).toMatchObject({ status: 'blocked', plan_id: null, validation: [{ code }] });
    expect(JSON.stringify(plan)).not.toContain('marker');
  });

  it.each([
    ['for the key a, b', `INSERT INTO t VALUES ('marker)=(', 1), ('marker)=(', 1)`],
    ['for the type mood', `INSERT INTO t VALUES ('a', 1, 'marker: x')`],
    ['for the type integer', `INSERT INTO t VALUES ('a', 'marker')`],
  ])('says that it is %s', async (words, text) => {
    await lab.reset(
      `CREATE TYPE mood AS ENUM ('up'); CREATE TABLE t (a text, b int, m mood, CONSTRAINT "UQ_1" UNIQUE (a, b))`,
    );
    const [{ message }] = (await lab.preview((dataSource) => dataSource.query(text))).validation;
    expect(message).toContain(`${words})`);
    expect(message).not.toContain('marker');
  });
});
