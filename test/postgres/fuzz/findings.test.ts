import { codes, expectAgreement, script, type Step } from '../agreement.js';
import { blockers, startScriptedApp, type Lab } from '../../support/scripted-app.js';

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp()));
afterAll(() => lab.close());

const P = 'CREATE TABLE p (id int PRIMARY KEY, a int, b int);';
const SPLIT = `
  CREATE TABLE p (id int PRIMARY KEY, a int) PARTITION BY RANGE (id);
  CREATE TABLE low PARTITION OF p FOR VALUES FROM (0) TO (5); CREATE TABLE high PARTITION OF p FOR VALUES FROM (5) TO (10);`;

/** Corners of PostgreSQL that generated statements reach rarely. Each is judged against a direct call. */
it.each([
  [
    'a deferrable arbiter is named in its error',
    `${P} ALTER TABLE p ADD UNIQUE (a) DEFERRABLE`,
    'INSERT INTO p VALUES (1) ON CONFLICT DO NOTHING',
    '55000',
  ],
  [
    'a conflict on an earlier index spares a deferrable arbiter',
    `${P} ALTER TABLE p ADD UNIQUE (a) DEFERRABLE; INSERT INTO p VALUES (1)`,
    'INSERT INTO p VALUES (1) ON CONFLICT DO NOTHING',
    'ok',
  ],
  [
    'a row’s own keys are checked in the order that they were made, even one to its own table',
    `${P} CREATE TABLE q (id int PRIMARY KEY); ALTER TABLE p ADD FOREIGN KEY (a) REFERENCES q, ADD FOREIGN KEY (b) REFERENCES p`,
    'INSERT INTO p VALUES (1, 8, 9)',
    '23503',
  ],
  [
    'a restriction fails before a later key’s action does',
    `${P} CREATE TABLE c (a int REFERENCES p, b int NOT NULL REFERENCES p ON DELETE SET NULL); INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1)`,
    'DELETE FROM p',
    '23503',
  ],
  [
    'a restriction fails before a later cascade breaks a domain',
    `${P} CREATE DOMAIN small AS int CHECK (VALUE < 9); CREATE TABLE c (a int REFERENCES p, b small REFERENCES p ON UPDATE CASCADE); INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1)`,
    'UPDATE p SET id = 12',
    '23503',
  ],
  [
    'SET DEFAULT to the deleted key fails even if another key would delete the child',
    `${P} CREATE TABLE c (a int DEFAULT 1 REFERENCES p ON DELETE SET DEFAULT, b int REFERENCES p ON DELETE CASCADE); INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1)`,
    'DELETE FROM p',
    '23503',
  ],
  [
    'an upsert’s earlier duplicate comes before a later row’s null',
    `${P} ALTER TABLE p ADD UNIQUE (a); INSERT INTO p VALUES (1, 1)`,
    'INSERT INTO p VALUES (2, 1), (NULL, 5) ON CONFLICT (id) DO UPDATE SET b = 1',
    '23505',
  ],
  [
    'an upsert’s earlier duplicate comes before a row affected twice',
    `${P} ALTER TABLE p ADD UNIQUE (a); INSERT INTO p VALUES (1, 1)`,
    'INSERT INTO p VALUES (2, 1), (3, 3), (3, 4) ON CONFLICT (id) DO UPDATE SET id = excluded.id',
    '23505',
  ],
  [
    'a row affected twice comes before a later row’s check',
    `${P} ALTER TABLE p ADD CHECK (a < 5)`,
    'INSERT INTO p VALUES (1, 1), (1, 2), (2, 9) ON CONFLICT (id) DO UPDATE SET b = 1',
    '21000',
  ],
  [
    'an upsert’s null comes before its deferrable arbiter',
    `${P} ALTER TABLE p ADD UNIQUE (a) DEFERRABLE`,
    'INSERT INTO p VALUES (NULL) ON CONFLICT (a) DO UPDATE SET id = 1',
    '23502',
  ],
  [
    'a collision with a later row’s old value comes before that row’s own duplicate',
    `${P} ALTER TABLE p ADD UNIQUE (a), ADD UNIQUE (b); INSERT INTO p VALUES (1, 1, 1), (2, 2, 2)`,
    'UPDATE p SET a = 7, b = b + 1',
    '23505',
  ],
  [
    'a deferrable duplicate is found in the later row’s turn, after the earlier row’s key',
    `${P} ALTER TABLE p ADD UNIQUE (a) DEFERRABLE, ADD FOREIGN KEY (b) REFERENCES p`,
    'INSERT INTO p VALUES (1, 1, NULL), (2, 5, 9), (3, 1, NULL)',
    '23503',
  ],
  [
    'an upsert cannot move a row to another partition',
    `${SPLIT} INSERT INTO p VALUES (1)`,
    'INSERT INTO p VALUES (1) ON CONFLICT (id) DO UPDATE SET id = 7',
    '0A000',
  ],
  [
    'a key to a partitioned table has another name on each partition',
    `${SPLIT} CREATE TABLE c (p int REFERENCES p); INSERT INTO p VALUES (7); INSERT INTO c VALUES (7)`,
    'DELETE FROM p',
    '23503',
  ],
  [
    'a referenced row that moves partition fails under the whole table’s key',
    `${SPLIT} CREATE TABLE c (p int REFERENCES p); INSERT INTO p VALUES (1); INSERT INTO c VALUES (1)`,
    'UPDATE p SET id = 7',
    '23503',
  ],
  [
    'a row that moves partition is checked before its own cascade reaches it',
    `${SPLIT} ALTER TABLE p ADD FOREIGN KEY (a) REFERENCES p ON UPDATE CASCADE; INSERT INTO p VALUES (1, 1)`,
    'UPDATE p SET id = 7',
    '23503',
  ],
])('%s', async (_name, schema, text, code) => {
  const { outcomes } = await expectAgreement(lab, schema, [text]);
  expect(codes(outcomes)).toEqual([code]);
});

let triggers = 0;

/** `when` is all that comes between a trigger's name and its function. */
function trigger(name: string, when: string, body: string, kind = ''): string {
  const run = `f${triggers++}()`;
  return `
    CREATE FUNCTION ${run} RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${body}; RETURN coalesce(NEW, OLD); END $$;
    CREATE ${kind} TRIGGER "${name}" ${when} EXECUTE FUNCTION ${run};`;
}

const LOG = 'CREATE TABLE log (line text);';
const TRAIL = `CREATE TABLE trail (id int PRIMARY KEY, line text); INSERT INTO trail VALUES (1, '');`;

it.each<[name: string, schema: string, steps: Step[], codes: string[]]>([
  [
    'a void function in SQL gives null',
    `${LOG} CREATE FUNCTION note() RETURNS void LANGUAGE sql AS 'INSERT INTO log VALUES (1)'`,
    ['SELECT note()'],
    ['ok'],
  ],
  [
    'tsvector_update_trigger rejects a char column',
    `CREATE TABLE p (s char(3), words tsvector); CREATE TRIGGER search BEFORE INSERT ON p
     FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.simple', s)`,
    [`INSERT INTO p VALUES ('a')`],
    ['42804'],
  ],
  [
    'a cascade counts in the depth of its BEFORE triggers and of every WHEN, but not of its AFTER triggers',
    `${P} ${LOG} CREATE TABLE c (p int REFERENCES p ON DELETE CASCADE); INSERT INTO p VALUES (1); INSERT INTO c VALUES (1);
     ${[
       'BEFORE DELETE ON c FOR EACH ROW',
       'AFTER DELETE ON c FOR EACH ROW',
       'BEFORE DELETE ON c',
       'AFTER DELETE ON c',
     ]
       .map((when, at) =>
         trigger(
           `t${at}`,
           `${when} WHEN (pg_trigger_depth() = 1)`,
           'INSERT INTO log VALUES (TG_NAME || pg_trigger_depth())',
         ),
       )
       .join('')}`,
    ['DELETE FROM p', 'SELECT line FROM log ORDER BY 1'],
    ['ok', 'ok'],
  ],
  [
    'a failed transaction takes back its SET CONSTRAINTS after a deferrable trigger has fired',
    `${P} ${LOG} ${trigger('t', 'AFTER INSERT ON p DEFERRABLE FOR EACH ROW', 'INSERT INTO log VALUES (NEW.id)', 'CONSTRAINT')}`,
    [
      'INSERT INTO p VALUES (1)',
      { transaction: ['SET CONSTRAINTS ALL DEFERRED', 'SELECT 1 / 0'] },
      'INSERT INTO p VALUES (2)',
    ],
    ['ok', 'ok', '22012', 'committed', 'ok'],
  ],
  [
    'a key is checked although a trigger changes its row first',
    `${P} ALTER TABLE p ADD FOREIGN KEY (a) REFERENCES p; ${trigger('A', 'AFTER INSERT ON p FOR EACH ROW', 'UPDATE p SET b = 1')}`,
    ['INSERT INTO p VALUES (1, 9)'],
    ['23503'],
  ],
  [
    'a cascade that a trigger would keep going for ever ends at its first failed check',
    `${P} CREATE TABLE q (id int PRIMARY KEY); CREATE TABLE c (id int REFERENCES p ON UPDATE CASCADE REFERENCES q);
     ALTER TABLE p ADD FOREIGN KEY (a) REFERENCES p ON UPDATE CASCADE;
     INSERT INTO p VALUES (1, 1); INSERT INTO q VALUES (1); INSERT INTO c VALUES (1);
     ${trigger('t', 'BEFORE UPDATE ON p FOR EACH ROW', 'NEW.id := NEW.id + 1')}`,
    ['UPDATE p SET b = 1'],
    ['23503'],
  ],
  [
    'a row that moves partition fires all its DELETE triggers before any INSERT trigger',
    `${SPLIT} ${TRAIL} INSERT INTO p VALUES (1);
     ${['A', 'z'].map((name) => trigger(name, 'AFTER INSERT OR DELETE ON p FOR EACH ROW', 'UPDATE trail SET line = line || TG_NAME || TG_OP')).join('')}`,
    ['UPDATE p SET id = 7', 'TABLE trail'],
    ['ok', 'ok'],
  ],
  [
    'deferred triggers of two child tables are queued parent by parent',
    `${P} ${TRAIL} INSERT INTO p VALUES (1), (2);
     ${['c', 'd']
       .map(
         (
           child,
         ) => `CREATE TABLE ${child} (p int REFERENCES p ON DELETE CASCADE); INSERT INTO ${child} VALUES (1), (2);
       ${trigger(child, `AFTER DELETE ON ${child} INITIALLY DEFERRED FOR EACH ROW`, 'UPDATE trail SET line = line || TG_NAME || OLD.p', 'CONSTRAINT')}`,
       )
       .join('')}`,
    ['DELETE FROM p', 'TABLE trail'],
    ['ok', 'ok'],
  ],
  [
    'a statement’s deferred triggers are all queued before those of the statements that its triggers run',
    `${P} ${TRAIL} ${trigger('later', 'AFTER INSERT ON p INITIALLY DEFERRED FOR EACH ROW', 'UPDATE trail SET line = line || NEW.id', 'CONSTRAINT')}
     ${trigger('now', 'AFTER INSERT ON p FOR EACH ROW WHEN (NEW.id < 5)', 'INSERT INTO p VALUES (NEW.id + 5)')}`,
    ['INSERT INTO p VALUES (1), (2)', 'TABLE trail'],
    ['ok', 'ok'],
  ],
])('%s', async (_name, schema, steps, expected) => {
  const { outcomes } = await expectAgreement(lab, schema, steps);
  expect(codes(outcomes)).toEqual(expected);
});

it('cascades that succeed in only one order of rows are refused', async () => {
  await lab.reset(
    `${P} CREATE TABLE c (a int REFERENCES p ON DELETE CASCADE, b int REFERENCES p); INSERT INTO p VALUES (1), (2); INSERT INTO c VALUES (1, 2)`,
  );
  expect(blockers(await lab.preview((dataSource) => dataSource.query('DELETE FROM p')))).toEqual([
    'unsupported_statement',
  ]);
});

it('a row written twice in one transaction has its unchanged key checked in the middle of a cascade', async () => {
  await lab.reset(
    `${P} ALTER TABLE p ADD FOREIGN KEY (a) REFERENCES p ON UPDATE CASCADE; INSERT INTO p VALUES (1, 2), (2, NULL)`,
  );
  const { handler } = script([{ transaction: ['UPDATE p SET b = 1', 'UPDATE p SET id = id + 5'] }]);
  expect(blockers(await lab.preview(handler))).toEqual(['unsupported_statement']);
});

describe('a deferred key that rows of two partitions break', () => {
  const schema = `${SPLIT} ALTER TABLE p ADD FOREIGN KEY (a) REFERENCES p DEFERRABLE INITIALLY DEFERRED;
    INSERT INTO p VALUES (1, NULL), (7, NULL), (2, 7), (8, 1)`;

  it.each([1, 7])('is named as PostgreSQL names it for row %i alone', async (id) => {
    const { outcomes } = await expectAgreement(lab, schema, [`DELETE FROM p WHERE id = ${id}`]);
    expect(codes(outcomes)).toEqual(['23503']);
  });

  it('blocks the plan, whichever row comes first', async () => {
    await lab.reset(schema);
    const plan = await lab.preview((dataSource) =>
      dataSource.query('DELETE FROM p USING (VALUES (7), (1)) v(id) WHERE p.id = v.id'),
    );
    expect(blockers(plan)).toEqual(['foreign_key_violation']);
  });
});
