import type { DataSource } from 'typeorm';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';

const SCHEMA = `
  CREATE TYPE mood AS ENUM ('calm', 'cross');
  CREATE DOMAIN percent AS int CHECK (VALUE <= 100);
  CREATE TABLE item (
    id serial PRIMARY KEY, stock int, weight int, ref uuid, mood mood, due date, code varchar(3), name varchar(3),
    price numeric(4, 2), tags int[], doc jsonb, share percent, note text, sku text UNIQUE, unit text NOT NULL DEFAULT 'kg');
  INSERT INTO item (stock, code, sku) VALUES (2000000000, 'abc', 'taken');
  CREATE TABLE team (id int PRIMARY KEY);
  CREATE TABLE member (login text PRIMARY KEY, team_id int REFERENCES team);
  CREATE TABLE informant (login text PRIMARY KEY, team_id int REFERENCES team);
  CREATE TABLE badge (id serial PRIMARY KEY, team_id int REFERENCES team DEFERRABLE INITIALLY DEFERRED);
  INSERT INTO team SELECT generate_series(1, 5);
  INSERT INTO member VALUES ('ann', 1), ('bob', 1);
  INSERT INTO informant VALUES ('deep-throat', 2);
  INSERT INTO badge (team_id) SELECT 3 FROM generate_series(1, 7);`;

let lab: Lab;

beforeAll(async () => {
  lab = await startScriptedApp({ plannable: { show: ['team', 'member'] } });
  await lab.reset(SCHEMA);
});
afterAll(() => lab.close());

async function blockerOf(handler: (db: DataSource) => Promise<unknown>) {
  const { validation } = await lab.preview(handler);
  expect(validation.filter((issue) => issue.blocks_execution)).toHaveLength(1);
  return validation[0]!;
}

const columnsIn = (text: string | null) => text!.match(/item\.\w+/g);

describe('a value that does not fit', () => {
  describe.each([
    ['weight', '1.5', 'invalid_text_representation', true],
    ['weight', '99999999999', 'numeric_value_out_of_range', true],
    ['ref', 'no-uuid', 'invalid_text_representation', true],
    ['mood', 'elated', 'invalid_text_representation', true],
    ['due', '2030-02-31', 'data_exception', true],
    ['due', 'soonish', 'data_exception', true],
    ['tags', '{1,x}', 'invalid_text_representation', true],
    ['doc', '{oops', 'invalid_text_representation', true],
    ['note', 'a\0b', 'data_exception', true],
    ['name', 'lengthy', 'string_data_right_truncation', false],
    ['price', '123.4', 'numeric_value_out_of_range', false],
    ['share', '101', 'check_violation', false],
  ])('%s = %j', (column, value, code, failsInFilter) => {
    const statements = [
      `INSERT INTO item (stock, code, ${column}) VALUES (1, 'a', DEFAULT), ($1, 'b', $2)`,
      `UPDATE item SET stock = $1, code = 'c', ${column} = $2`,
      ...(failsInFilter ? [`SELECT 1 FROM item i WHERE i.stock = $1 AND i.${column} = $2`] : []),
    ];

    it.each(statements)('has its column named, and is not quoted: %s', async (sql) => {
      const blocker = await blockerOf((db) => db.query(sql, [7, value]));
      expect(blocker.code).toBe(code);
      expect(columnsIn(blocker.message)).toEqual([`item.${column}`]);
      expect(columnsIn(blocker.repair)).toEqual([`item.${column}`]);
      expect(blocker.message + blocker.repair).not.toContain(value);
    });
  });

  it.each([
    ['DELETE FROM item WHERE stock = 1 AND weight IN ($1, $2)', [1, 1.5], 'weight'],
    ['DELETE FROM item WHERE ref = ANY($1)', [['x']], 'ref'],
    ['SELECT 1 FROM team t JOIN item i ON i.id = t.id WHERE $1::uuid = ref', ['x'], 'ref'],
    ['UPDATE item SET weight = 1 WHERE due BETWEEN $1 AND $2', ['2030-01-01', 'x'], 'due'],
    ['UPDATE item SET weight = weight + $1', [1.5], 'weight'],
    ['UPDATE item SET stock = stock + $1, weight = 1', [2_000_000_000], 'stock'],
    ['UPDATE item SET code = code || $1, name = $2', ['d', 'e'], 'code'],
    [`INSERT INTO item (sku) VALUES ('taken') ON CONFLICT (sku) DO UPDATE SET mood = $1`, ['x'], 'mood'],
  ])('has its column named inside a transaction: %s', async (sql, values, column) => {
    const blocker = await blockerOf((db) => db.transaction((manager) => manager.query(sql, values)));
    expect(columnsIn(blocker.message)).toEqual([`item.${column}`]);
  });

  it('is blamed on no column when it was meant for none', async () => {
    const blocker = await blockerOf((db) => db.query('SELECT 1 FROM item WHERE stock = 1 LIMIT $1', [1.5]));
    expect(blocker.message).toBe(
      'The database refuses this request: invalid text representation (for the type bigint).',
    );
  });
});

describe('a foreign-key violation', () => {
  it.each([
    [
      'DELETE FROM team WHERE id = 1',
      'member.team_id still refers to team/1, in 2 rows: member/ann, member/bob.',
    ],
    ['UPDATE team SET id = 9 WHERE id = 1', 'in 2 rows: member/ann, member/bob.'],
    ['DELETE FROM team WHERE id = 3', 'in 7 rows: badge/1, badge/2, badge/3, badge/4, badge/5 and others.'],
    [`INSERT INTO member VALUES ('cy', 77)`, 'member.team_id refers to team/77, which does not exist.'],
  ])('names the rows at fault: %s', async (sql, ending) => {
    const { code, message, repair } = await blockerOf((db) => db.query(sql));
    expect(code).toBe('foreign_key_violation');
    expect(message.slice(-ending.length)).toBe(ending);
    expect(repair).toMatch(/(member|badge)\.team_id/);
  });

  it.each([
    ['DELETE FROM team WHERE id = 2', 'informant.team_id still refers to a row of team, in 1 row.'],
    [
      `INSERT INTO informant VALUES ('cy', 77)`,
      'informant.team_id refers to a row of team, which does not exist.',
    ],
    [`INSERT INTO badge (team_id) VALUES (4); DELETE FROM team WHERE id = 4`, 'in 1 row.'],
  ])('names no key that is hidden or provisional: %s', async (sql, ending) => {
    const { message } = await blockerOf(async (db) => {
      for (const statement of sql.split(';')) await db.query(statement);
    });
    expect(message.slice(-ending.length)).toBe(ending);
  });
});

it.each([
  [
    `INSERT INTO item (sku) VALUES ('taken')`,
    'Use another value for sku in item, or update the row that has it.',
  ],
  ['UPDATE item SET unit = NULL', 'Give item.unit a value other than null.'],
  ['UPDATE item SET stock = stock / 0', 'Send values that do not lead to a division by zero.'],
])('says how to repair %s', async (sql, repair) => {
  expect((await blockerOf((db) => db.query(sql))).repair).toBe(repair);
});

it.each([
  'DELETE FROM team WHERE id = 1',
  `UPDATE item SET weight = '1.5'`,
  `UPDATE item SET name = 'lengthy'`,
])("leaves the app's error as PostgreSQL gives it: %s", async (sql) => {
  const seen: unknown[] = [];
  const handler = (db: DataSource) =>
    db.query(sql).catch(({ driverError: { code, message, detail, table, column, constraint } }) => {
      seen.push({ code, message, detail, table, column, constraint });
    });
  await lab.direct(handler).expect(201);
  await lab.preview(handler);
  expect(seen).toEqual([seen[0], seen[0]]);
});
