import { dump } from '../../support/dump.js';
import { blockers, outline, startScriptedApp, type Lab } from '../../support/scripted-app.js';
import { expectAgreement } from '../agreement.js';

let lab: Lab;
beforeAll(async () => {
  const triggers = {
    stamp: { sets: ['slug'] },
    audit: { writes: ['log'] },
    harmless: {},
    tally: { writes: ['t'] },
    owner: { sets: ['owner'] },
  };
  lab = await startScriptedApp({ options: { triggers }, plannable: { show: ['t'] } });
});
afterAll(() => lab.close());

const SCHEMA = `
  CREATE TABLE t (id int PRIMARY KEY, name text, slug text NOT NULL DEFAULT '');
  CREATE TABLE child (t int REFERENCES t ON DELETE CASCADE);
  CREATE TABLE log (line text); CREATE TABLE balance (n int);
  INSERT INTO t VALUES (1, 'one'), (2, 'two'); INSERT INTO child VALUES (1); INSERT INTO balance VALUES (0);`;

/** It opens a cursor, which a preview cannot follow. */
const trigger = (name: string, when: string, body: string, kind = '') => `
  CREATE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE c refcursor; BEGIN
    OPEN c FOR SELECT 1; CLOSE c; ${body}; RETURN coalesce(NEW, OLD); END $$;
  CREATE ${kind} TRIGGER ${name} ${when} FOR EACH ROW EXECUTE FUNCTION ${name}();`;

const LOG = `INSERT INTO log VALUES ('x')`;
const running =
  (...texts: string[]) =>
  async (dataSource) => {
    for (const text of texts) await dataSource.query(text);
  };
const rename = running(`UPDATE t SET name = 'new' WHERE id = 1`);

describe('an undeclared trigger that cannot be followed', () => {
  it('blocks the plan, with the line to paste', async () => {
    await lab.reset(SCHEMA + trigger('other', 'AFTER UPDATE ON t', LOG));
    const { validation } = await lab.preview(rename);
    expect(validation).toMatchObject([
      {
        code: 'undeclared_trigger',
        message: expect.stringContaining('cannot follow line 2 of other(). OPEN cannot'),
        repair: expect.stringContaining(`triggers: { 'other': { sets: [], writes: [] } }`),
      },
    ]);
  });

  it('blocks the plan when only a cascade reaches it', async () => {
    await lab.reset(SCHEMA + trigger('other', 'AFTER DELETE ON child', LOG));
    expect(blockers(await lab.preview(running('DELETE FROM t WHERE id = 1')))).toEqual([
      'undeclared_trigger',
    ]);
  });

  it.each([
    ['for another event', trigger('other', 'AFTER INSERT ON t', LOG)],
    ['for another column', trigger('other', 'AFTER UPDATE OF slug ON t', LOG)],
    ['that is disabled', `${trigger('other', 'AFTER UPDATE ON t', LOG)} ALTER TABLE t DISABLE TRIGGER other`],
  ])('%s blocks nothing', async (_name, definition) => {
    await lab.reset(SCHEMA + definition);
    expect((await lab.run(rename)).plan.assumptions).toEqual([]);
  });
});

describe('a declared trigger', () => {
  it('is an assumption, and what it sets is unknown until execution', async () => {
    await lab.reset(SCHEMA + trigger('stamp', 'BEFORE INSERT ON t', 'NEW.slug := upper(NEW.name)'));
    const { plan, execution } = await lab.run(running(`INSERT INTO t VALUES (3, 'three', NULL)`));
    expect(plan.assumptions).toMatchObject([{ dependency: 'trigger:stamp', required: true }]);
    expect(plan.changes[0].rows[0].after).toEqual({ id: 3, name: 'three', slug: { $unknown: 't.slug' } });
    expect(execution.changes[0].rows[0].after.slug).toBe('THREE');
  });

  it.each([
    ['at once', 'AFTER UPDATE ON t', ''],
    ['at commit', 'AFTER UPDATE ON t INITIALLY DEFERRED', 'CONSTRAINT'],
  ])('may write the tables that it lists, %s', async (_name, when, kind) => {
    await lab.reset(SCHEMA + trigger('audit', when, LOG, kind));
    expect(outline((await lab.run(rename)).plan)).toEqual(['update t x1']);
    expect(await lab.dataSource.query('TABLE log')).toEqual([{ line: 'x' }]);
  });

  it('may set its columns after the row is stored', async () => {
    await lab.reset(
      SCHEMA +
        trigger('stamp', 'AFTER UPDATE OF name ON t', 'UPDATE t SET slug = upper(name) WHERE id = NEW.id'),
    );
    const { execution } = await lab.run(rename);
    expect(execution.changes[0].rows[0].after).toEqual({ name: 'new', slug: 'NEW' });
  });

  it.each([
    [
      'writes another table',
      trigger('audit', 'AFTER UPDATE ON t', `${LOG}; UPDATE balance SET n = 1`),
      rename,
    ],
    [
      'writes another table at commit',
      trigger('harmless', 'AFTER UPDATE ON t INITIALLY DEFERRED', LOG, 'CONSTRAINT'),
      rename,
    ],
    [
      'writes another row of its table',
      trigger('stamp', 'AFTER UPDATE OF name ON t', `UPDATE t SET slug = 'x' WHERE id = 2`),
      rename,
    ],
    [
      'writes its own row and another',
      trigger('stamp', 'AFTER UPDATE OF name ON t', `UPDATE t SET slug = 'x'`),
      rename,
    ],
    [
      'writes a table that the handler writes later',
      trigger('harmless', 'AFTER UPDATE ON t', LOG),
      running(`UPDATE t SET name = 'new'`, LOG),
    ],
    ['sets another column', trigger('stamp', 'BEFORE UPDATE ON t', `NEW.name := 'other'`), rename],
    [
      'sets another column afterwards',
      trigger(
        'stamp',
        'AFTER UPDATE ON t',
        `UPDATE t SET name = 'other' WHERE id = NEW.id AND name <> 'other'`,
      ),
      rename,
    ],
  ])('that %s makes execute refuse', async (_name, definition, handler) => {
    await lab.reset(SCHEMA + definition);
    const plan = await lab.preview(handler);
    const before = await dump(lab.dataSource);
    expect((await lab.execute(plan)).body).toMatchObject({ status: 409, code: 'plan_diverged' });
    expect(await dump(lab.dataSource)).toEqual(before);
  });
});

describe('what a declared trigger changes', () => {
  const COUNTED = `${SCHEMA} ALTER TABLE t ADD children int DEFAULT 0, ADD favourite int;
    ALTER TABLE child ADD id int UNIQUE DEFAULT 7; ALTER TABLE t ADD FOREIGN KEY (favourite) REFERENCES child (id) ON DELETE SET NULL;
    UPDATE t SET favourite = 7;
    ${trigger('tally', 'AFTER INSERT OR DELETE ON child', 'UPDATE t SET children = children + 1')}`;
  const ADD = 'INSERT INTO child VALUES (1, 8)';
  const RENAME = `UPDATE t SET name = name || '!', slug = 'new'`;

  it.each([
    ['a later update', [ADD, `UPDATE t SET name = 'new'`]],
    ['a later delete', [ADD, 'DELETE FROM t WHERE id = 2']],
    ['updates on both sides', [RENAME, ADD, RENAME]],
    ['an update of the same column', [ADD, 'UPDATE t SET children = children * 10']],
    ['an upsert', [ADD, `INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET children = t.children + 5`]],
    ['a new row', [`INSERT INTO t (id, children) VALUES (3, 0)`, ADD, RENAME]],
    ['a cascade', ['DELETE FROM child']],
  ])('is not compared through %s', async (_name, steps) => {
    const { plan } = await expectAgreement(lab, COUNTED, steps);
    expect(plan.assumptions).toMatchObject([{ dependency: 'trigger:tally' }]);
  });

  it("leaves the handler's own values compared, and its rows watched", async () => {
    await lab.reset(COUNTED);
    const differing = await lab.preview((dataSource, { mode }) =>
      running(ADD, `UPDATE t SET name = '${mode}'`)(dataSource),
    );
    expect((await lab.execute(differing)).body.code).toBe('plan_diverged');
    const plan = await lab.preview(running(ADD, RENAME));
    await lab.dataSource.query('UPDATE t SET children = 50');
    expect((await lab.execute(plan)).body.code).toBe('plan_stale');
  });

  it('is not compared through a UUID that stands elsewhere too', async () => {
    const id = '6f1d2c3b-9a4e-4b7c-8d21-5e0f7a9b3c14';
    await lab.reset(`CREATE TABLE t (owner uuid, author uuid); CREATE TABLE log (who uuid);
      ${trigger('owner', 'BEFORE INSERT ON t', 'NEW.owner := gen_random_uuid()')}`);
    const { plan } = await lab.run(
      running(`INSERT INTO t VALUES ('${id}', '${id}')`, `INSERT INTO log VALUES ('${id}')`),
    );
    expect(plan.changes[0].rows[0].after).toEqual({ owner: { $unknown: 't.owner' }, author: id });
  });
});

describe('a move between partitions', () => {
  const PARTS = `CREATE TABLE t (side int, slug text) PARTITION BY LIST (side); CREATE TABLE log (line text);
    CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1); CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
    INSERT INTO t VALUES (1, 'a');`;
  const MOVE = 'UPDATE t SET side = 2';

  it.each([
    ['stamp', 'BEFORE INSERT ON t', `NEW.slug := 'moved'`],
    ['audit', 'AFTER INSERT ON t2', LOG],
    ['audit', 'BEFORE DELETE ON t1', LOG],
    ['audit', 'AFTER DELETE ON t', LOG],
  ])('fires the trigger %s %s, which must be declared', async (name, when, body) => {
    const { plan } = await expectAgreement(lab, PARTS + trigger(name, when, body), [MOVE]);
    expect(plan.assumptions).toMatchObject([{ dependency: `trigger:${name}` }]);
    await lab.reset(PARTS + trigger('other', when, body));
    expect(blockers(await lab.preview(running(MOVE)))).toEqual(['undeclared_trigger']);
  });
});
