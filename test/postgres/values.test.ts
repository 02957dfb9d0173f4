import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { expectAgreement } from './agreement.js';

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp({ plannable: { show: ['t'] } })));
afterAll(() => lab.close());

const TEXT = 'a "quoted", (bracketed) \\ line\n\t😀 \u202e \uffff NULL';

describe('a value survives whole through an insert, a read, an update and the plan:', () => {
  it.each([
    ['bigint', '9223372036854775807', '9223372036854775807'],
    ['numeric', '12345678901234567890.123456789000', '12345678901234567890.123456789000'],
    ['numeric', 'NaN', 'NaN'],
    ['float8', 'NaN', 'NaN'],
    ['float8', '-Infinity', '-Infinity'],
    ['float8', '0.30000000000000004', 0.30000000000000004],
    ['text', TEXT, TEXT],
    ['text', '', ''],
    ['bytea', Buffer.from([0, 255, 92, 34]), '\\x00ff5c22'],
    ['jsonb', '{"a": [1, "\\"", null]}', { a: [1, '"', null] }],
    ['jsonb', '{"n": 12345678901234567890}', { $json: '{"n": 12345678901234567890}' }],
    ['jsonb', 'null', { $json: 'null' }],
    ['text[]', [TEXT, null, 'NULL', ''], [TEXT, null, 'NULL', '']],
    [
      'int[]',
      '{{1,2},{3,4}}',
      [
        [1, 2],
        [3, 4],
      ],
    ],
    ['int[]', '[0:1]={1,2}', '[0:1]={1,2}'],
    ['numrange', '(1.5,)', '(1.5,)'],
    ['timestamptz', '2020-02-03 04:05:06.000007+05:30', '2020-02-02T22:35:06.000007Z'],
    ['timestamp', '2020-02-03 04:05:06.123456', '2020-02-03T04:05:06.123456'],
    ['timestamptz', 'infinity', 'infinity'],
    ['interval', '1 mon 00:00:00.000001', '1 mon 00:00:00.000001'],
    ['point', '(1,2)', '(1,2)'],
    ['pair', '(1,"a,b")', '(1,"a,b")'],
  ])('%s %j', async (type, value, shown) => {
    const { plan } = await expectAgreement(
      lab,
      `CREATE TYPE pair AS (n int, s text); CREATE TABLE t (id int PRIMARY KEY, v ${type}, copy ${type})`,
      [
        ['INSERT INTO t VALUES (1, $1) RETURNING v', value],
        'UPDATE t SET copy = v RETURNING copy, copy::text AS text',
        'SELECT *, v::text AS text FROM t',
      ],
    );
    expect(plan.changes[0].rows[0].after).toEqual({ id: 1, v: shown, copy: shown });
  });
});

describe('a provisional id', () => {
  it.each(['smallserial', 'serial', 'bigserial'])(
    'fits a %s, sorts after real ids, and is never shown',
    async (type) => {
      await lab.reset(
        `CREATE TABLE t (id ${type} PRIMARY KEY, name text); INSERT INTO t (name) VALUES ('old')`,
      );
      const { plan, returned } = await lab.run(async (dataSource) => {
        await dataSource.query(`INSERT INTO t (name) VALUES ('a'), ('b')`);
        await dataSource.query(`UPDATE t SET name = name || '-' || id WHERE id = (SELECT max(id) FROM t)`);
        return dataSource.query('SELECT name FROM t ORDER BY id');
      });
      expect(plan.changes[0].rows.map(({ after }) => after.name)).toEqual(['a', { $unknown: 'b-{t#2}' }]);
      expect(returned).toEqual([{ name: 'old' }, { name: 'a' }, { name: 'b-3' }]);
    },
  );

  it('stands in for nextval wherever it is called', async () => {
    await lab.reset(
      `CREATE SEQUENCE invoice; CREATE TABLE t (code text DEFAULT 'INV-' || nextval('invoice'), n bigint)`,
    );
    const { execution } = await lab.run(async (dataSource) => {
      const [{ nextval }] = await dataSource.query(`SELECT nextval('invoice')`);
      await dataSource.query('INSERT INTO t (n) VALUES ($1)', [nextval]);
    });
    expect(execution.changes[0].rows[0].after).toEqual({ code: 'INV-2', n: '1' });
  });

  it('lies above a sequence that is far along', async () => {
    await lab.reset(
      `CREATE TABLE t (id bigserial PRIMARY KEY, last boolean); SELECT setval('t_id_seq', 5e9::bigint); INSERT INTO t DEFAULT VALUES`,
    );
    const { plan } = await lab.run(async (dataSource) => {
      await dataSource.query('INSERT INTO t DEFAULT VALUES');
      await dataSource.query('UPDATE t SET last = true WHERE id = (SELECT max(id) FROM t)');
    });
    expect(plan.changes).toMatchObject([{ action: 'insert', rows: [{ after: { last: true } }] }]);
  });
});
