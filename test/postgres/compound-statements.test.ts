import { outline, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { codes, expectAgreement, script, type Step } from './agreement.js';
import { trigger } from './triggers/definitions.js';

let lab: Lab;
let version: number;
beforeAll(async () => {
  lab = await startScriptedApp({ plannable: { show: ['topic', 'post', 'log'] } });
  version = Number((await lab.dataSource.query('SHOW server_version_num'))[0].server_version_num) / 10_000;
});
afterAll(() => lab.close());

const SCHEMA = `
  CREATE TABLE topic (id int PRIMARY KEY, title varchar(9) NOT NULL UNIQUE, posts int NOT NULL DEFAULT 0);
  CREATE TABLE post (id int PRIMARY KEY, topic int REFERENCES topic ON DELETE CASCADE, body text DEFAULT 'table');
  CREATE TABLE log (id serial PRIMARY KEY, line text);
  INSERT INTO topic VALUES (1, 'One', 2), (2, 'Two', 1), (3, 'Three', 0);
  INSERT INTO post VALUES (1, 1, 'a'), (2, 1, 'bb'), (3, 2, 'ccc');
  CREATE VIEW short AS SELECT id AS number, body AS text, length(body) AS size, topic FROM post p WHERE length(body) < 3;
  CREATE VIEW first AS SELECT text, number, topic FROM short WHERE topic = 1 WITH CASCADED CHECK OPTION;
  CREATE VIEW first_only AS SELECT * FROM short WHERE topic = 1 WITH LOCAL CHECK OPTION;
  ALTER VIEW short ALTER text SET DEFAULT 'v';`;

const log = (line: string) => `INSERT INTO log (line) VALUES (${line})`;
const everywhere = ['BEFORE', 'AFTER']
  .flatMap((time) =>
    ['ROW', 'STATEMENT'].map((level) =>
      trigger(
        `${time}_${level}`,
        `${time} INSERT OR UPDATE OR DELETE ON topic FOR EACH ${level}`,
        log(`concat_ws(' ', TG_WHEN, TG_LEVEL, TG_OP)`),
      ),
    ),
  )
  .join('');
const IN_ORDER = 'SELECT line FROM log ORDER BY id';
const POSTS = 'SELECT * FROM post ORDER BY id';

const SYNC = `MERGE INTO topic t USING (VALUES (1, NULL), (2, 'Second'), (4, 'Four')) s(id, title) ON t.id = s.id
  WHEN MATCHED AND CASE WHEN s.title IS NULL THEN true END THEN DELETE
  WHEN MATCHED THEN UPDATE SET title = s.title, posts = posts + 1
  WHEN NOT MATCHED THEN INSERT VALUES (id, title, DEFAULT)`;
const sorted = (write: string) => `WITH done AS (${write}) SELECT to_jsonb(done) FROM done ORDER BY 1`;

type Case = [name: string, since: number, extra: string, steps: Step[], codes: string[]];

// prettier-ignore
const CASES: Case[] = [
  ['the parts of a WITH read one snapshot', 14, '',
    [['WITH gone AS (DELETE FROM post WHERE topic = $1 RETURNING id) SELECT count(*), (SELECT count(*) FROM post) AS seen, $2::text FROM gone', 1, 'x'], POSTS], ['ok', 'ok']],
  ['one write feeds another, and a write that nothing reads still runs', 14, '',
    [`WITH gone AS (DELETE FROM post WHERE topic = 1 RETURNING body), bump AS (UPDATE topic SET posts = 0 WHERE id = 1)
      INSERT INTO log (line) SELECT body FROM gone ORDER BY 1 RETURNING line`], ['ok']],
  ['foreign keys wait for the end of the whole statement', 14, '',
    [`WITH parent AS (INSERT INTO topic VALUES (7, 'Seven')) INSERT INTO post VALUES (7, 7)`,
     `WITH parent AS (INSERT INTO topic VALUES (8, 'Eight')) INSERT INTO post VALUES (8, 9)`], ['ok', '23503']],
  ['the main statement runs before a write that it does not read', 14, '',
    [`WITH gone AS (DELETE FROM topic WHERE id = 3) INSERT INTO topic VALUES (3, 'Again')`,
     `WITH gone AS (DELETE FROM topic WHERE id = 3 RETURNING *) INSERT INTO topic SELECT id, 'Again' FROM gone`], ['23505', 'ok']],
  ['a write may have a WITH of its own, beside a recursive query', 14, '',
    [`WITH RECURSIVE n(i) AS (SELECT 5 UNION ALL SELECT i + 1 FROM n WHERE i < 7) CYCLE i SET looped USING path,
      added(id) AS (WITH b AS (SELECT 'x' AS body) INSERT INTO post SELECT i, 3, body FROM n, b RETURNING id) SELECT sum(id) FROM added`], ['ok']],
  ['statement triggers fire once for all parts', 14, everywhere,
    ['WITH a AS (UPDATE topic SET posts = 5 WHERE id = 1) UPDATE topic SET posts = 6 WHERE id = 2', IN_ORDER], ['ok', 'ok']],
  ['MERGE takes the first branch that fits, with its cascades', 15, '', [SYNC, POSTS], ['ok', 'ok']],
  ['MERGE fires the statement triggers of all its actions', 15, everywhere, [SYNC, IN_ORDER], ['ok', 'ok']],
  ['MERGE keeps a counter whose order does not matter', 15,
    trigger('tally', 'AFTER INSERT OR DELETE ON post FOR EACH ROW', `UPDATE topic SET posts = posts + CASE TG_OP WHEN 'INSERT' THEN 1 ELSE -1 END WHERE id = 1`),
    ['MERGE INTO post USING generate_series(2, 6) n ON id = n WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (n, 1)'], ['ok']],
  ['MERGE fails on a row that it would change twice', 15, '',
    ['MERGE INTO topic t USING post p ON p.topic = t.id WHEN MATCHED THEN UPDATE SET posts = 0',
     'MERGE INTO topic t USING post p ON p.topic = t.id WHEN MATCHED AND p.id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET posts = 0',
     'MERGE INTO topic t USING post p ON p.topic = t.id WHEN MATCHED AND p.id = 1 THEN DO NOTHING WHEN MATCHED THEN UPDATE SET posts = p.id'],
    ['21000', '21000', 'ok']],
  ['MERGE inserts default rows from a join', 15, '',
    ['MERGE INTO log USING topic JOIN post ON post.topic = topic.id ON false WHEN NOT MATCHED THEN INSERT DEFAULT VALUES'], ['ok']],
  ['MERGE returns its action, its source and its rows', 17, '',
    [sorted(`${SYNC} WHEN NOT MATCHED BY SOURCE THEN UPDATE SET title = title || '?' RETURNING merge_action(), s.title AS given, t.*`),
     'MERGE INTO short USING (SELECT 3 AS n) s ON number = n + 6 WHEN NOT MATCHED THEN INSERT (number) VALUES (n + 6) RETURNING *'], ['ok', 'ok']],
  ['a view passes on writes to the rows that it shows', 14, '',
    [sorted(`UPDATE short SET text = text || size WHERE number > 1 RETURNING *`), 'DELETE FROM first f USING topic t WHERE t.id = f.topic RETURNING f, t.title', POSTS], ['ok', 'ok', 'ok']],
  ["a view's defaults come before the table's", 14, '',
    ['INSERT INTO first (number, topic) VALUES (4, 1) RETURNING *', 'UPDATE short SET text = DEFAULT WHERE number = 1',
     'UPDATE first_only SET text = DEFAULT WHERE number = 2', POSTS], ['ok', 'ok', 'ok', 'ok']],
  ['an upsert goes through a view', 14, '',
    [`INSERT INTO short AS s VALUES (2, 'z'), (4, 'y') ON CONFLICT (number) DO UPDATE SET text = excluded.text || s.size RETURNING *`], ['ok']],
  ['a check option is local or cascaded', 14, '',
    [`UPDATE first SET text = 'long'`, 'UPDATE first_only SET topic = 2', `UPDATE first_only SET text = 'long'`, 'UPDATE short SET size = 1'], ['44000', '44000', 'ok', '0A000']],
  ['a trigger may send all three', 15,
    trigger('mirror', 'AFTER INSERT ON topic FOR EACH ROW',
      `MERGE INTO post p USING (SELECT NEW.id) s ON p.id = s.id WHEN NOT MATCHED THEN INSERT VALUES (s.id, NEW.id, 'm');
       UPDATE short SET text = 'mm' WHERE number = NEW.id;
       WITH gone AS (DELETE FROM post WHERE id = NEW.id - 3 RETURNING body) INSERT INTO log (line) SELECT body FROM gone`),
    [`INSERT INTO topic VALUES (4, 'Four'), (5, 'Five')`, POSTS, IN_ORDER], ['ok', 'ok', 'ok']],
  ['RETURNING names the old and the new row', 18, '',
    [`UPDATE topic SET posts = posts + 1 WHERE id = 1 RETURNING old.posts AS was, new.posts AS now, posts`,
     `INSERT INTO topic VALUES (1, 'Uno'), (4, 'Four') ON CONFLICT (id) DO UPDATE SET title = excluded.title RETURNING WITH (OLD AS o) o, o.title, o IS NULL AS added, to_jsonb(new)`,
     'DELETE FROM post USING topic t WHERE t.id = topic AND t.id = 2 RETURNING old.*, new.body AS gone, title',
     `UPDATE short SET text = 'long' WHERE number = 1 RETURNING old.size AS was, new.size`,
     sorted(`${SYNC} RETURNING old.title AS was, new.title`)], ['ok', 'ok', 'ok', 'ok', 'ok']],
];

it.each(CASES)('agrees with the direct call: %s', async (_name, since, extra, steps, expected) => {
  const { outcomes } = await expectAgreement(lab, SCHEMA + (version >= since ? extra : ''), steps);
  // An older server rejects the syntax, and the preview gives that error too.
  const rejected = expect.arrayContaining(['42601']);
  expect(codes(outcomes)).toEqual(version >= since ? expected : rejected);
});

it.each(['int GENERATED ALWAYS AS IDENTITY', 'uuid DEFAULT gen_random_uuid()'])(
  'hands a key of type %s from one write to the next',
  async (key) => {
    await lab.reset(`
      CREATE TABLE topic (id ${key} PRIMARY KEY, title text);
      CREATE TABLE post (id serial PRIMARY KEY, topic ${key.split(' ')[0]} REFERENCES topic, body text)`);
    const { handler } = script([
      `WITH added AS (INSERT INTO topic (title) VALUES ('a'), ('b') RETURNING *)
       INSERT INTO post (topic, body) SELECT id, title FROM added`,
    ]);
    const plan = await lab.preview(handler);
    expect(outline(plan)).toHaveLength(2);
    expect((await lab.execute(plan)).body).toMatchObject({ mode: 'execute' });
    const joined = 'SELECT title, body FROM topic JOIN post ON post.topic = topic.id ORDER BY 1';
    expect(await lab.dataSource.query(joined)).toEqual([
      { title: 'a', body: 'a' },
      { title: 'b', body: 'b' },
    ]);
  },
);

it.each([
  `WITH added AS (INSERT INTO log (line) SELECT title FROM topic RETURNING 1) SELECT count(*) FROM added`,
  `WITH added AS (${log(`'x'`)}) SELECT title FROM topic`,
  `MERGE INTO post USING topic t ON t.id = topic WHEN MATCHED THEN UPDATE SET body = title`,
  `UPDATE short SET text = (SELECT title FROM topic WHERE id = topic)`,
])('finds a plan stale once a row has changed that this reads: %s', async (text) => {
  await lab.reset(SCHEMA);
  if (version < 15 && text.startsWith('MERGE')) return;
  const plan = await lab.preview(script([text]).handler);
  await lab.dataSource.query(`UPDATE topic SET title = 'Moved' WHERE id = 1`);
  expect((await lab.execute(plan)).body).toMatchObject({ code: 'plan_stale' });
});

it('updates a conflicting row that a view hides only where PostgreSQL does', async () => {
  await lab.reset(SCHEMA);
  const { handler } = script([`INSERT INTO short VALUES (3) ON CONFLICT (number) DO UPDATE SET text = 'z'`]);
  const plan = await lab.preview(handler);
  const refused = expect.stringMatching(/view short hides/);
  expect(plan.status === 'ready' ? outline(plan) : plan.validation[0].message).toEqual(
    version < 19 ? ['update post x1'] : refused,
  );
});

it('reports a row that fails a check option as a violation', async () => {
  await lab.reset(SCHEMA);
  const plan = await lab.preview((dataSource) => dataSource.query('UPDATE first SET topic = 2'));
  expect(plan.validation).toMatchObject([{ code: 'check_violation', repair: expect.stringMatching(/view/) }]);
});

it.each([
  ['BEFORE', 'SELECT count(*) INTO NEW.posts FROM topic', /use topic, which another writes/],
  ['AFTER', `UPDATE post SET body = body || TG_OP WHERE id = 1`, /affect each other/],
])('refuses parts whose %s triggers would show the order of their rows', async (time, body, reason) => {
  await lab.reset(SCHEMA + trigger('t', `${time} INSERT OR UPDATE ON topic FOR EACH ROW`, body));
  const { handler } = script([
    `WITH a AS (UPDATE topic SET posts = 0 RETURNING id) INSERT INTO topic SELECT id + 3, id FROM a`,
  ]);
  expect((await lab.preview(handler)).validation[0].message).toMatch(reason);
});

describe('a preview refuses by name', () => {
  beforeAll(() =>
    lab.reset(`${SCHEMA}
      CREATE VIEW counted AS SELECT topic, count(*) FROM post GROUP BY topic;
      CREATE VIEW ruled AS TABLE post; CREATE RULE quiet AS ON DELETE TO ruled DO INSTEAD NOTHING;
      CREATE VIEW handled AS TABLE post; ${trigger('instead', 'INSTEAD OF DELETE ON handled FOR EACH ROW', 'NULL')}
      CREATE FUNCTION posts() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM post'`),
  );

  it.each([
    ['DELETE FROM counted', /view counted, which is not a simple view/],
    ['DELETE FROM ruled', /view ruled, which has a rule/],
    ['DELETE FROM handled', /INSTEAD OF/],
    [`WITH a AS (UPDATE post SET body = 'x') DELETE FROM short`, /two parts change one row of post/],
    [
      'WITH a AS (DELETE FROM post RETURNING *) INSERT INTO post SELECT 4 - id FROM a',
      /row order, since one part takes a value/,
    ],
    ['WITH a AS (DELETE FROM post RETURNING *) SELECT posts() FROM a', /function that uses post/],
  ])('%s', async (text, reason) => {
    const { validation } = await lab.preview(script([text]).handler);
    expect(validation[0]).toMatchObject({
      code: 'unsupported_statement',
      message: expect.stringMatching(reason),
    });
  });
});
