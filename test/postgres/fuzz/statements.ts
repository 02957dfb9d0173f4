import fc from 'fast-check';
import { compoundStatement } from './compound-statements.js';
import { COLUMNS, literalRow, pick, rarely, smallInt, sometimes, sql, TABLES, word } from './schemas.js';
import { helperCall } from './triggers.js';

const table = pick(...TABLES);
const relation = pick(...TABLES, 'pairs');

/** «value» is sent as a parameter. */
const int = fc.oneof(smallInt, sql`«${smallInt}»`);
const newId = fc.integer({ min: 0, max: 12 });
const text = fc.oneof(sql`'${word}'`, sql`«${word}»`);
const intColumn = pick('id', 'a', 'b');

const number = (alias: string) =>
  fc.oneof(
    int,
    sql`${alias}.${intColumn}`,
    sql`${alias}.${intColumn} ${pick('+', '*')} ${int}`,
    sql`coalesce(${alias}.a, ${int})`,
    pick('NULL'),
    sql`(SELECT ${pick('max(q.a)', 'count(*)', 'min(q.id)')} FROM ${relation} q ${rarely(`WHERE q.id <> ${alias}.id`, 2)})`,
  );

const test = (alias: string) =>
  fc.oneof(
    { weight: 4, arbitrary: sql`${alias}.${intColumn} = ${int}` },
    sql`${alias}.${intColumn} ${pick('<', '>', '<>')} ${int}`,
    sql`${alias}.${intColumn} IN (${int}, ${int})`,
    sql`${alias}.id = ANY («{"${smallInt}","${smallInt}"}»)`,
    sql`${alias}.s = ${text}`,
    sql`${alias}.b IS ${pick('NULL', 'DISTINCT FROM 1')}`,
    sql`${rarely('NOT', 2)} EXISTS (SELECT FROM ${relation} q WHERE q.${intColumn} = ${alias}.${intColumn})`,
  );

const condition = (alias: string) =>
  fc.oneof({ weight: 3, arbitrary: test(alias) }, sql`(${test(alias)} ${pick('AND', 'OR')} ${test(alias)})`);
const where = (alias: string) => fc.oneof({ weight: 7, arbitrary: sql`WHERE ${condition(alias)}` }, pick(''));

/** Marks where a condition on `x` can be added to narrow an update or a delete. */
export const ROWS = '/* rows */';
const targets = fc.oneof(
  { weight: 7, arbitrary: sql`WHERE ${ROWS} ${condition('x')}` },
  pick(`WHERE ${ROWS} true`),
);

const assignments = (alias: string) =>
  fc.oneof(
    { weight: 4, arbitrary: sql`${pick('a', 'b')} = ${number(alias)}` },
    { weight: 2, arbitrary: sql`id = ${fc.oneof(newId, sql`${alias}.id + 6`)}` },
    sql`s = ${fc.oneof(text, sql`${alias}.s || ${text}`, sql`upper(${alias}.s)`)}, n = ${alias}.a / 4.0`,
    sql`(a, b) = (${number(alias)}, DEFAULT)`,
    sql`(b, s) = (SELECT max(q.b), min(q.s) FROM ${relation} q WHERE q.id = ${alias}.a)`,
    sql`m = ${pick(`'up'`, '«down»')}, j = json_build_array(${alias}.s, ${alias}.n)`,
  );

const returning = sometimes(
  sql`RETURNING ${pick('*', 'x.id', 'x.a + x.b AS sum, x.s', 'to_jsonb(x)', `(SELECT count(*) FROM t0)`)}`,
  2,
);

const rows = fc
  .array(sql`(${literalRow(newId)})`, { minLength: 1, maxLength: 3 })
  .map((list) => list.join(', '));

const source = fc.oneof(
  { weight: 2, arbitrary: sql`(${COLUMNS.join(', ')}) VALUES ${rows}` },
  {
    weight: 2,
    arbitrary: sql`(id, ${pick('a', 'b')}, s) VALUES («${newId}», ${fc.oneof(int, pick('DEFAULT'))}, ${text})`,
  },
  sql`(id, a, b) SELECT q.id + ${pick(0, 6)}, q.a, q.b FROM ${relation} q ${where('q')} ORDER BY 1, 2, 3`,
  sql`(id, a) WITH RECURSIVE up(i) AS (SELECT ${newId} UNION ALL SELECT i + 4 FROM up WHERE i < 8) SELECT i, i % 3 FROM up`,
  sql`(id, b, s) VALUES («${newId}», «${smallInt}», «${word}»), («${newId}», ${pick('DEFAULT', '«1»')}, «${word}»)`,
  pick('DEFAULT VALUES'),
);

const arbiter = pick('(id)', '(id)', '(id)', '(id)', '(id, a)', '(a)', '(lower(s)) WHERE a > 1');

const onConflict = fc.oneof(
  sql`ON CONFLICT ${sometimes(arbiter, 2)} DO NOTHING`,
  sql`ON CONFLICT ${arbiter} DO UPDATE SET ${fc.oneof(assignments('x'), assignments('excluded'))} ${sometimes(sql`WHERE ${test('x')}`)}`,
);

/** One row for each id, since PostgreSQL picks at will among several that match. */
const joined = sql`(SELECT id, max(a) AS a, min(b) AS b, min(s) AS s, min(n) AS n FROM ${table} GROUP BY id) y`;

const write = fc.oneof(
  { weight: 4, arbitrary: sql`INSERT INTO ${table} AS x ${source} ${sometimes(onConflict, 2)} ${returning}` },
  { weight: 4, arbitrary: sql`UPDATE ${table} x SET ${assignments('x')} ${targets} ${returning}` },
  { weight: 3, arbitrary: sql`DELETE FROM ${table} x ${targets} ${returning}` },
  sql`UPDATE ${table} x SET ${assignments('y')} FROM ${joined} WHERE ${ROWS} y.id = x.${intColumn} AND ${test('y')} ${returning}`,
  sql`DELETE FROM ${table} x USING ${joined} WHERE ${ROWS} y.id = x.${intColumn} AND ${test('y')} ${returning}`,
  sql`WITH t1 AS (SELECT q.a FROM ${relation} q ${where('q')}) DELETE FROM t0 x WHERE ${ROWS} x.id IN (SELECT a FROM t1) ${returning}`,
);

const read = fc.oneof(
  sql`SELECT * FROM ${relation} x ${where('x')}`,
  sql`SELECT x.id, y.s FROM ${table} x ${pick('', 'LEFT', 'RIGHT', 'FULL')} JOIN ${relation} y ON y.id = x.a ${where('x')} AND ${test('y')}`,
  sql`SELECT x.id, x.s, x.j, count(y.id) FROM ${table} x LEFT JOIN ${table} y ON y.a = x.id GROUP BY x.id`,
  sql`SELECT x.* FROM ${table} x ${where('x')} FOR UPDATE`,
  sql`WITH RECURSIVE up AS (SELECT id, a FROM t0 WHERE id = ${int} UNION SELECT t0.id, t0.a FROM t0, up WHERE t0.id = up.a) SELECT * FROM up`,
  sql`SELECT a FROM ${table} x ${where('x')} EXCEPT ALL SELECT id FROM ${relation}`,
);

const compound = compoundStatement({
  rows: ROWS,
  source,
  onConflict,
  returning,
  number,
  condition,
  assignments,
});

const statement = fc.oneof(
  { weight: 4, arbitrary: compound },
  { weight: 12, arbitrary: write },
  { weight: 3, arbitrary: read },
  helperCall,
);
const statements = fc.array(statement, { minLength: 1, maxLength: 2 });

const block = fc.oneof(
  { weight: 4, arbitrary: statements },
  fc
    .tuple(statements, pick('ROLLBACK TO s', 'ROLLBACK TO s', 'RELEASE s'))
    .map(([inner, end]) => ['SAVEPOINT s', ...inner, end]),
  pick(['SET CONSTRAINTS ALL DEFERRED'], ['SET CONSTRAINTS ALL IMMEDIATE']),
);

/** Each item is a transaction. A statement by itself is one too. */
export const sequence = fc.array(
  fc.oneof(
    { weight: 4, arbitrary: statement.map((one) => [one]) },
    fc.array(block, { minLength: 1, maxLength: 3 }).map((blocks) => blocks.flat()),
  ),
  { minLength: 1, maxLength: 6 },
);

export function withParameters(marked: string): [text: string, values: string[]] {
  const values: string[] = [];
  return [marked.replaceAll(/«(.*?)»/g, (_mark, value) => `$${values.push(value)}`), values];
}
