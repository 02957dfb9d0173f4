import { outline, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { codes, expectAgreement, type Step } from './agreement.js';

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp()));
afterAll(() => lab.close());

const family = (actions: string, column = 'p int DEFAULT 2') => `
  CREATE TABLE p (id int PRIMARY KEY);
  CREATE TABLE c (id int PRIMARY KEY, ${column} REFERENCES p ${actions});
  CREATE TABLE g (c int REFERENCES c ON DELETE CASCADE);
  INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1, 1), (2, 1), (3, 2); INSERT INTO g VALUES (1), (1), (3)`;

const diamond = (first: string, second: string) => `
  CREATE TABLE p (id int PRIMARY KEY);
  CREATE TABLE c (id int PRIMARY KEY, a int REFERENCES p ${first}, b int REFERENCES p ${second});
  INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1, 1)`;

const DELETE = 'DELETE FROM p WHERE id = 1';
const REKEY = 'UPDATE p SET id = 9 WHERE id = 1';
const CASCADE = 'ON DELETE CASCADE';

const cases: [string, string, Step[], string[]][] = [
  [
    'ON DELETE CASCADE, to any depth',
    family(CASCADE),
    [DELETE],
    ['delete p x1', 'delete c x2 (cascade from p)', 'delete g x2 (cascade from c)'],
  ],
  [
    'ON DELETE SET NULL',
    family('ON DELETE SET NULL'),
    [DELETE],
    ['delete p x1', 'update c x2 (cascade from p)'],
  ],
  [
    'ON DELETE SET DEFAULT',
    family('ON DELETE SET DEFAULT'),
    [DELETE],
    ['delete p x1', 'update c x2 (cascade from p)'],
  ],
  [
    'ON UPDATE CASCADE',
    family('ON UPDATE CASCADE'),
    [REKEY],
    ['update p x1', 'update c x2 (cascade from p)'],
  ],
  [
    'ON UPDATE SET NULL',
    family('ON UPDATE SET NULL'),
    [REKEY],
    ['update p x1', 'update c x2 (cascade from p)'],
  ],
  ['an update that keeps the key', family('ON UPDATE SET NULL'), ['UPDATE p SET id = id'], []],
  [
    'pending children',
    family(CASCADE),
    ['INSERT INTO c VALUES (4, 2)', 'UPDATE c SET p = 2 WHERE id = 1', 'DELETE FROM p WHERE id = 2'],
    ['delete c x2 (cascade from p)', 'delete p x1', 'delete g x3 (cascade from c)'],
  ],
  [
    'a self-reference',
    `CREATE TABLE p (id int PRIMARY KEY, up int REFERENCES p ${CASCADE}); INSERT INTO p VALUES (1, NULL), (2, 1), (3, 2), (4, NULL)`,
    [DELETE],
    ['delete p x1', 'delete p x2 (cascade from p)'],
  ],
  [
    'a cycle',
    `CREATE TABLE p (id int PRIMARY KEY, up int REFERENCES p ${CASCADE}); INSERT INTO p VALUES (1, 3), (2, 1), (3, 2)`,
    [DELETE],
    ['delete p x1', 'delete p x2 (cascade from p)'],
  ],
  [
    'a row that references itself and changes key',
    'CREATE TABLE p (id int PRIMARY KEY, up int REFERENCES p ON UPDATE CASCADE); INSERT INTO p VALUES (1, 1), (2, 1)',
    [REKEY],
    ['update p x1', 'update p x1 (cascade from p)'],
  ],
  [
    'a whole tree without cascades',
    'CREATE TABLE p (id int PRIMARY KEY, up int REFERENCES p); INSERT INTO p VALUES (1, NULL), (2, 1)',
    ['DELETE FROM p'],
    ['delete p x2'],
  ],
  [
    'a new key that is part of the child’s key',
    'CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (p int REFERENCES p ON UPDATE CASCADE, n int, PRIMARY KEY (p, n)); CREATE TABLE g (p int, n int, FOREIGN KEY (p, n) REFERENCES c ON UPDATE CASCADE); INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1), (1, 2); INSERT INTO g VALUES (1, 2)',
    [REKEY],
    ['update p x1', 'update c x2 (cascade from p)', 'update g x1 (cascade from c)'],
  ],
  [
    'SET NULL of one column of a key',
    'CREATE TABLE p (tenant int, id int, PRIMARY KEY (tenant, id)); CREATE TABLE c (tenant int NOT NULL, p int, FOREIGN KEY (tenant, p) REFERENCES p ON DELETE SET NULL (p)); INSERT INTO p VALUES (5, 1); INSERT INTO c VALUES (5, 1)',
    [DELETE],
    ['delete p x1', 'update c x1 (cascade from p)'],
  ],
  [
    'a child that two keys set to null',
    diamond('ON DELETE SET NULL', 'ON DELETE SET NULL'),
    [DELETE],
    ['delete p x1', 'update c x1 (cascade from p)'],
  ],
  [
    'a child set to null and then deleted',
    diamond('ON DELETE SET NULL', CASCADE),
    [DELETE],
    ['delete p x1', 'delete c x1 (cascade from p)'],
  ],
  [
    'a cascade that comes before a restriction',
    diamond(CASCADE, ''),
    [DELETE],
    ['delete p x1', 'delete c x1 (cascade from p)'],
  ],
  [
    'partitioned children',
    `CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (n int, p int REFERENCES p ${CASCADE}) PARTITION BY HASH (n); CREATE TABLE c0 PARTITION OF c FOR VALUES WITH (MODULUS 2, REMAINDER 0); CREATE TABLE c1 PARTITION OF c FOR VALUES WITH (MODULUS 2, REMAINDER 1); INSERT INTO p VALUES (1), (2); INSERT INTO c SELECT n, 1 + n % 2 FROM generate_series(1, 10) n`,
    [DELETE],
    ['delete p x1', 'delete c x5 (cascade from p)'],
  ],
];

describe('a plan follows', () => {
  it.each(cases)('%s', async (_name, schema, steps, changes) => {
    const { plan } = await expectAgreement(lab, schema, steps);
    expect(outline(plan)).toEqual(changes);
  });
});

describe('a preview fails as PostgreSQL does on', () => {
  it.each([
    ['NO ACTION', family(''), DELETE, /23503/],
    ['RESTRICT', family('ON DELETE RESTRICT'), DELETE, /23503|23001/],
    ['SET NULL of a required column', family('ON DELETE SET NULL', 'p int NOT NULL'), DELETE, /23502/],
    [
      'SET DEFAULT to the row that is going',
      family('ON DELETE SET DEFAULT'),
      'DELETE FROM p WHERE id = 2',
      /23503/,
    ],
    ['a restriction that comes before a cascade', diamond('', CASCADE), DELETE, /23503/],
  ])('%s', async (_name, schema, text, code) => {
    const { outcomes, plan } = await expectAgreement(lab, schema, [text]);
    expect(codes(outcomes)[0]).toMatch(code);
    expect(plan.changes).toEqual([]);
  });
});
