import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { codes, expectAgreement, script, type Step } from './agreement.js';

let lab: Lab;
beforeAll(async () => {
  lab = await startScriptedApp();
});
afterAll(() => lab.close());

async function outcomesOf(schema: string, ...steps: Step[]): Promise<string[]> {
  return codes((await expectAgreement(lab, schema, steps)).outcomes);
}

describe('a foreign key whose triggers are disabled', () => {
  const schema = (table: string) => `
    CREATE TABLE club (id int PRIMARY KEY); CREATE TABLE member (club int REFERENCES club ON UPDATE CASCADE);
    INSERT INTO club VALUES (1), (2); INSERT INTO member VALUES (1), (2); ALTER TABLE ${table} DISABLE TRIGGER ALL`;
  const steps = [
    'UPDATE club SET id = 3 WHERE id = 1',
    'DELETE FROM club WHERE id = 2',
    'INSERT INTO member VALUES (9)',
  ];

  it.each([
    ['club', ['ok', 'ok', '23503']],
    ['member', ['ok', '23503', 'ok']],
  ])('on %s is enforced on the other table alone', async (table, expected) => {
    expect(await outcomesOf(schema(table), ...steps)).toEqual(expected);
  });
});

it('names the deepest table that a row with no partition was routed to', async () => {
  const schema = `
    CREATE TABLE cube (x int, y int, z int NOT NULL) PARTITION BY LIST (x);
    CREATE TABLE plane PARTITION OF cube FOR VALUES IN (1) PARTITION BY LIST (y);
    CREATE TABLE line PARTITION OF plane FOR VALUES IN (1) PARTITION BY LIST (z);
    CREATE TABLE dot PARTITION OF line FOR VALUES IN (1)`;
  const inserts = ['2, 1, 1', '1, 2, NULL', '1, 1, 2', '1, 1, 1'].map(
    (row) => `INSERT INTO cube VALUES (${row})`,
  );
  const { outcomes } = await expectAgreement(lab, schema, [...inserts, 'UPDATE cube SET y = 5']);
  expect(outcomes).toMatchObject([
    { table: 'cube' },
    { table: 'plane' },
    { table: 'line' },
    { count: 1 },
    { table: 'plane' },
  ]);
});

it('refuses an empty range in a key WITHOUT OVERLAPS', async () => {
  const [{ server_version_num: version }] = await lab.dataSource.query('SHOW server_version_num');
  const key =
    Number(version) >= 180_000 ? 'UNIQUE (room, days WITHOUT OVERLAPS)' : 'CHECK (NOT isempty(days))';
  const outcomes = await outcomesOf(
    `CREATE TABLE stay (room int4range, days int4range, ${key})`,
    `INSERT INTO stay VALUES ('[1,1]', '[1,3)'), ('[1,1]', '[4,4)')`,
    `INSERT INTO stay VALUES ('[1,1]', '[1,3)')`,
    `UPDATE stay SET days = 'empty'`,
    `INSERT INTO stay VALUES (NULL, 'empty') ON CONFLICT DO NOTHING`,
  );
  expect(outcomes).toEqual(['23514', 'ok', '23514', '23514']);
});

describe('a table that the run has changed', () => {
  const SCHEMA = `CREATE TABLE item (n int, tag text); INSERT INTO item VALUES (1, 'a'), (1, 'a'), (2, 'b');
    CREATE TABLE copy (n int, tag text, seen boolean DEFAULT true);`;
  const ADD = `INSERT INTO item VALUES (2, 'b'), (3, 'c')`;
  const cycle = (marks: string) => `CREATE VIEW walk AS WITH RECURSIVE step(n) AS (
    SELECT n FROM item UNION ALL SELECT n FROM step) CYCLE n SET again ${marks} USING path
    SELECT n, again, ' TO ''a''::text DEFAULT 1 USING ' AS words FROM step`;

  it.each([
    [
      'by its whole row, under other names',
      '',
      'SELECT to_json(i), to_json(i.*) AS star, x FROM item i(x) ORDER BY x',
    ],
    [
      'by a whole row that a join leaves out',
      '',
      'SELECT to_json(i) FROM (SELECT) one LEFT JOIN item i(x) ON false',
    ],
    ['with a star that fills only some columns', '', 'INSERT INTO copy SELECT * FROM item RETURNING seen'],
    [
      'in batches',
      '',
      'DELETE FROM item WHERE ctid = ANY (ARRAY(SELECT ctid FROM item ORDER BY n DESC LIMIT 1)) RETURNING *',
    ],
    ['for its duplicates', '', 'DELETE FROM item a USING item b WHERE a.n = b.n AND a.ctid > b.ctid'],
    ['by location', '', `UPDATE item SET tag = 'z' WHERE ctid IN (SELECT i.ctid FROM item i WHERE n > 1)`],
    [
      'in a view with text marks for cycles',
      cycle(`TO 'it''s' DEFAULT 'no'`),
      'SELECT * FROM walk ORDER BY 1, 2',
    ],
    [
      'in a view with other marks',
      cycle(`TO varchar 'a' DEFAULT varchar 'b'`),
      'SELECT * FROM walk ORDER BY 1, 2',
    ],
    ['in a view with numbers for marks', cycle('TO 1 DEFAULT 0'), 'SELECT * FROM walk ORDER BY 1, 2'],
  ])('is read %s', async (_name, more, statement) => {
    expect(await outcomesOf(SCHEMA + more, ADD, statement)).toEqual(['ok', 'ok']);
  });
});

it('assigns to the keys of a document', async () => {
  const outcomes = await outcomesOf(
    `CREATE TABLE doc (id int PRIMARY KEY, body jsonb DEFAULT '{"old": 0}');
     INSERT INTO doc VALUES (1, NULL), (2, '{"a": {"x": 1}}'), (3, '7'), (4, '[1]'), (5, '{"a": 1}')`,
    [`INSERT INTO doc (id, body['a']['b']) VALUES ($1, $2), ($3, $4) RETURNING body`, 6, '"six"', 7, null],
    `UPDATE doc SET body['a']['y'] = to_jsonb(id), body['it''s'] = NULL WHERE id IN (1, 2, 6) RETURNING id`,
    `INSERT INTO doc VALUES (2) ON CONFLICT (id) DO UPDATE SET body['new'] = excluded.body RETURNING body`,
    ...[3, 4, 5].map((id) => `UPDATE doc SET body['a']['y'] = '1' WHERE id = ${id}`),
  );
  expect(outcomes).toEqual(['ok', 'ok', 'ok', '22023', '22P02', '22023']);
});

it('refuses an assignment to a position in a column, however many rows it has', async () => {
  await lab.reset('CREATE TABLE grid (cells int[])');
  const { handler } = script([['INSERT INTO grid (cells[2]) VALUES ($1), ($2)', 1, 2]]);
  expect(blockers(await lab.preview(handler))).toEqual(['unsupported_statement']);
});
