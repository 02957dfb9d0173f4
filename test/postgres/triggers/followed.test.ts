import { outline, startScriptedApp, type Lab } from '../../support/scripted-app.js';
import { codes, expectAgreement, type Step } from '../agreement.js';
import { trigger } from './definitions.js';

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp({ plannable: { show: ['topic', 'post', 'log'] } })));
afterAll(() => lab.close());

const SCHEMA = `
  CREATE TABLE topic (id int PRIMARY KEY, title varchar(20) NOT NULL, slug text, posts int NOT NULL DEFAULT 0 CHECK (posts < 6));
  CREATE TABLE post (id int PRIMARY KEY, topic int REFERENCES topic ON DELETE CASCADE ON UPDATE CASCADE, body text,
    size int GENERATED ALWAYS AS (length(body)) STORED);
  CREATE TABLE log (id serial PRIMARY KEY, line text);
  INSERT INTO topic VALUES (1, 'One', 'one', 2), (2, 'Two', 'two', 1), (3, 'Three', 'three', 0);
  INSERT INTO post VALUES (1, 1, 'a'), (2, 1, 'bb'), (3, 2, 'ccc');`;

const log = (line: string) => `INSERT INTO log (line) VALUES (${line})`;
const ROW = 'FOR EACH ROW';
const COUNTER = trigger(
  'tally',
  `AFTER INSERT OR DELETE ON post ${ROW}`,
  `IF TG_OP = 'INSERT' THEN UPDATE topic SET posts = posts + 1 WHERE id = NEW.topic;
   ELSE UPDATE topic SET posts = posts - 1 WHERE id = OLD.topic; END IF`,
);
const AUDIT = trigger(
  'audit',
  `AFTER INSERT OR UPDATE OR DELETE ON topic ${ROW}`,
  log(`concat_ws(' ', TG_OP, TG_TABLE_NAME, to_jsonb(OLD), row_to_json(NEW.*), pg_trigger_depth())`),
);
const ADD_POSTS = `INSERT INTO post VALUES (4, 1, 'd'), (5, 3, 'e'), (6, 1, 'f') RETURNING *`;
const LINES = 'SELECT line FROM log ORDER BY line';
const IN_ORDER = 'SELECT line FROM log ORDER BY id';

const PARTITIONED = `
  CREATE TABLE job (id int, state text, note text) PARTITION BY LIST (state);
  CREATE TABLE job_open PARTITION OF job FOR VALUES IN ('open'); CREATE TABLE job_done PARTITION OF job FOR VALUES IN ('done');
  INSERT INTO job VALUES (1, 'open'), (2, 'done');`;
const WHO = log(`concat_ws(' ', TG_WHEN, TG_LEVEL, TG_OP, TG_TABLE_NAME)`);
const everywhere = (table: string) =>
  ['BEFORE', 'AFTER']
    .flatMap((time) => ['ROW', 'STATEMENT'].map((level) => [time, level]))
    .map(([time, level]) =>
      trigger(
        `${table}_${time}_${level}`,
        `${time} INSERT OR UPDATE OR DELETE ON ${table} FOR EACH ${level}`,
        WHO,
      ),
    )
    .join('');

/** Each case has the plan's outline, or else the codes of what its steps give. */
const CASES: Record<string, [triggers: string, steps: Step[], expected: string[]]> = {
  'sets a column': [
    trigger('slug', `BEFORE INSERT OR UPDATE ON topic ${ROW}`, 'NEW.slug := lower(NEW.title)'),
    [
      `INSERT INTO topic VALUES (4, 'Four'), (5, 'Five') RETURNING slug, upper(slug)`,
      `UPDATE topic SET title = 'X' || id WHERE id < 3 RETURNING *`,
    ],
    ['insert topic x2', 'update topic x2'],
  ],
  'changes what a generated column is made from, and a joined RETURNING': [
    trigger(
      'pad',
      `BEFORE UPDATE ON post ${ROW}`,
      `NEW.body := NEW.body || coalesce(NEW.size, 0) || OLD.size`,
    ),
    [`UPDATE post SET body = title FROM topic WHERE topic.id = post.topic AND post.id = 3 RETURNING *`],
    ['update post x1'],
  ],
  'changes the key': [
    trigger('rekey', `BEFORE UPDATE ON topic ${ROW}`, 'NEW.id := OLD.id + 10'),
    [`UPDATE topic SET title = 'x' WHERE id = 1`],
    ['update topic x1', 'update post x2 (cascade from topic)'],
  ],
  'skips a row, and deletes softly': [
    trigger(
      'keep',
      `BEFORE DELETE ON topic ${ROW}`,
      `IF OLD.posts > 0 THEN UPDATE topic SET slug = NULL WHERE id = OLD.id; RETURN NULL; END IF`,
    ),
    ['DELETE FROM topic RETURNING id + 1'],
    ['update topic x2 (keep from topic)', 'delete topic x1'],
  ],
  'keeps a counter, which another trigger audits': [
    COUNTER + AUDIT,
    [ADD_POSTS, 'SELECT * FROM topic ORDER BY id', `UPDATE topic SET title = 'b' WHERE id = 1`, IN_ORDER],
    ['insert post x3', 'update topic x2 (tally from post)', 'insert log x4 (audit from topic)'],
  ],
  'is fired by a cascade': [
    trigger('gone', `AFTER DELETE ON post ${ROW}`, log('OLD.body')),
    ['DELETE FROM topic WHERE id < 3', LINES],
    ['delete topic x2', 'delete post x3 (cascade from topic)', 'insert log x3 (gone from post)'],
  ],
  'has WHEN and UPDATE OF': [
    trigger(
      'renamed',
      `AFTER UPDATE OF title ON topic ${ROW} WHEN (OLD.* IS DISTINCT FROM NEW.* AND NEW.id > 1)`,
      log('NEW.title'),
    ),
    [`UPDATE topic SET slug = 'x'`, `UPDATE topic SET title = 'Two'`, LINES],
    ['update topic x3', 'insert log x1 (renamed from topic)'],
  ],
  'sees the earlier rows of its statement': [
    trigger(
      'number',
      `BEFORE INSERT ON post ${ROW}`,
      'SELECT count(*) + 1 INTO NEW.body FROM post WHERE topic = NEW.topic',
    ),
    [ADD_POSTS],
    ['insert post x3'],
  ],
  'looks a row up for each row': [
    trigger(
      'lookup',
      `BEFORE INSERT ON post ${ROW}`,
      `SELECT * INTO t FROM topic WHERE id = NEW.topic AND posts > 0; t.title := t.title || '!'; s := t.slug;
       SELECT id, slug INTO r FROM topic WHERE id = 3;
       NEW.body := CASE WHEN FOUND THEN concat(t.title, s, to_jsonb(r), r.slug) END`,
      't topic%ROWTYPE; s topic.slug%TYPE; r record;',
    ),
    [ADD_POSTS],
    ['insert post x3'],
  ],
  loops: [
    trigger(
      'loops',
      `AFTER UPDATE ON topic ${ROW}`,
      `<<outermost>> FOR i IN REVERSE 5..1 BY 2 LOOP
         FOR r IN SELECT * FROM post WHERE topic = NEW.id ORDER BY id LOOP
           CONTINUE outermost WHEN r.id = i; n := n + r.id * i;
         END LOOP;
       END LOOP outermost;
       WHILE n > 7 LOOP n := n - 4; END LOOP;
       LOOP n := n + 1; EXIT WHEN n % 3 = 0; END LOOP;
       FOREACH word IN ARRAY TG_ARGV LOOP
         CASE word WHEN 'a', 'b' THEN ${log('word || n')}; ELSE NULL; END CASE;
       END LOOP`,
      'n numeric(4,1) := 0.96; r record; word text;',
      `'a', 'it''s', 'b'`,
    ),
    [`UPDATE topic SET slug = NULL`, LINES],
    ['update topic x3', 'insert log x6 (loops from topic)'],
  ],
  'builds its SQL': [
    trigger(
      'dynamic',
      `AFTER UPDATE ON topic ${ROW}`,
      `EXECUTE format('SELECT ($1).%I::text', TG_ARGV[0]) INTO value USING NEW;
       EXECUTE format('INSERT INTO %I (line) VALUES ($1 || $2)', TG_ARGV[1]) USING value, NEW.id + 1;
       GET DIAGNOSTICS n = ROW_COUNT; ASSERT n = 1`,
      'value text; n int;',
      `'title', 'log'`,
    ),
    [`UPDATE topic SET slug = NULL`, LINES],
    ['update topic x3', 'insert log x3 (dynamic from topic)'],
  ],
  'reads transition tables': [
    trigger(
      'sums',
      'AFTER DELETE ON post REFERENCING OLD TABLE AS gone FOR EACH STATEMENT',
      `UPDATE topic SET posts = posts - n FROM (SELECT topic, count(*) n FROM gone GROUP BY 1) g WHERE g.topic = topic.id;
       INSERT INTO log (line) SELECT string_agg(body, ',' ORDER BY id) FROM gone`,
    ),
    ['DELETE FROM post WHERE id = 1', 'DELETE FROM topic WHERE id > 1', IN_ORDER],
    [
      'delete post x1',
      'delete post x1 (cascade from topic)',
      'update topic x1 (sums from post)',
      'delete topic x2',
      'insert log x2 (sums from post)',
    ],
  ],
  'waits for the commit': [
    trigger(
      'late',
      `AFTER INSERT ON post INITIALLY DEFERRED ${ROW}`,
      log('(SELECT count(*) FROM post) || NEW.body'),
      '',
      '',
      'CONSTRAINT',
    ),
    [{ transaction: [ADD_POSTS, LINES, 'DELETE FROM post WHERE id < 5'] }, LINES],
    ['insert post x2', 'delete post x3', 'insert log x3 (late from post)'],
  ],
  'calls helpers that read and write': [
    `CREATE FUNCTION note(line text, suffix text DEFAULT '.') RETURNS void LANGUAGE sql AS $$ INSERT INTO log (line) VALUES (line || suffix) $$;
     CREATE FUNCTION total(wanted int) RETURNS bigint STABLE LANGUAGE sql AS $$ SELECT count(*) FROM post WHERE topic = wanted $$;` +
      trigger(
        'helped',
        `AFTER INSERT ON post ${ROW}`,
        `PERFORM note(total(NEW.topic)::text); PERFORM note(suffix => '!', line => NEW.body)`,
      ),
    [ADD_POSTS, LINES],
    ['insert post x3', 'insert log x6 (helped from post)'],
  ],
  'has a search path of its own, and handles an error': [
    `CREATE FUNCTION who() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = '' AS $$
     DECLARE actor int;
     BEGIN
       BEGIN actor := current_setting('app.actor')::int; EXCEPTION WHEN undefined_object OR data_exception THEN actor := -1; END;
       BEGIN INSERT INTO public.log (line) VALUES (actor); EXCEPTION WHEN others THEN NULL; END;
       RETURN NULL;
     END $$;
     CREATE TRIGGER who AFTER UPDATE ON topic ${ROW} EXECUTE FUNCTION who();`,
    [`UPDATE topic SET slug = NULL`, LINES],
    ['update topic x3', 'insert log x3 (who from topic)'],
  ],
  'reads the statement': [
    trigger('blame', `BEFORE UPDATE ON topic ${ROW}`, 'NEW.slug := current_query()'),
    [`UPDATE topic SET title = 'b' WHERE id = 1`],
    ['update topic x1'],
  ],
  'is tsvector_update_trigger': [
    `ALTER TABLE topic ADD search tsvector;
     CREATE TRIGGER words BEFORE INSERT OR UPDATE ON topic ${ROW} EXECUTE FUNCTION tsvector_update_trigger(search, 'pg_catalog.english', title, slug);`,
    [
      `UPDATE topic SET title = 'Running to the' WHERE id = 1`,
      'UPDATE topic SET posts = 5 WHERE id = 2',
      'TABLE topic ORDER BY id',
    ],
    ['update topic x2'],
  ],
  'is suppress_redundant_updates_trigger': [
    `CREATE TRIGGER same BEFORE UPDATE ON topic ${ROW} EXECUTE FUNCTION suppress_redundant_updates_trigger();`,
    ['UPDATE topic SET posts = 1'],
    ['update topic x2'],
  ],
};

it.each(Object.entries(CASES))(
  'a plan follows a trigger that %s',
  async (_name, [triggers, steps, expected]) => {
    const { plan, outcomes } = await expectAgreement(lab, SCHEMA + triggers, steps);
    expect(codes(outcomes).filter((code) => !['ok', 'committed'].includes(code))).toEqual([]);
    expect(outline(plan)).toEqual(expected);
    expect(plan.assumptions).toEqual([]);
  },
);

it.each([
  [
    'an upsert',
    `INSERT INTO topic VALUES (1, 'a'), (7, 'b') ON CONFLICT (id) DO UPDATE SET title = excluded.title`,
    9,
  ],
  ['a cascade', 'DELETE FROM topic WHERE id < 3', 14],
  ['a cascade that finds no row', 'UPDATE topic SET id = 9 WHERE id = 3', 6],
  ['a move between partitions', `UPDATE job SET state = 'done' WHERE id = 1`, 7],
  ['a write to one partition', `INSERT INTO job_done VALUES (3, 'done')`, 2],
])("fires the triggers of %s in PostgreSQL's order", async (_name, text, count) => {
  const reading = WHO.replace('TG_TABLE_NAME)', 'TG_TABLE_NAME, (SELECT count(*) FROM log))');
  const triggers = ['topic', 'post', 'job'].map(everywhere).join('').replaceAll(WHO, reading);
  const { outcomes } = await expectAgreement(lab, SCHEMA + PARTITIONED + triggers, [text, IN_ORDER]);
  expect(outcomes[1].rows).toHaveLength(count);
});

it.each([
  ['RAISE', `RAISE EXCEPTION 'no %', NEW.id`, 'P0001'],
  [
    'RAISE with a condition',
    `RAISE unique_violation USING CONSTRAINT = 'mine', TABLE = TG_TABLE_NAME`,
    '23505',
  ],
  ['RAISE with a code', `RAISE 'no' USING ERRCODE = 'AB123'`, 'AB123'],
  ['the first row at fault', `IF NEW.id = 6 THEN RAISE 'late'; END IF; PERFORM 1 / (NEW.id - 5)`, '22012'],
  ['STRICT', 'SELECT id INTO STRICT NEW.topic FROM topic', 'P0003'],
  ['a value that is too long', `UPDATE topic SET title = repeat('x', 21)`, '22001'],
  ["a check on the trigger's own write", 'UPDATE topic SET posts = posts + 2', '23514'],
])("gives the driver's error for %s", async (_name, body, code) => {
  const schema = SCHEMA + trigger('fails', `BEFORE INSERT ON post ${ROW}`, body);
  const { outcomes, plan } = await expectAgreement(lab, schema, [ADD_POSTS, log(`'after'`)]);
  expect(codes(outcomes)).toEqual([code, 'ok']);
  expect(outline(plan)).toEqual(['insert log x1']);
});

it('refuses, as PostgreSQL does, to change a row that a trigger has got to first', async () => {
  const schema = SCHEMA + trigger('all', `BEFORE DELETE ON post ${ROW}`, `UPDATE post SET body = ''`);
  expect(codes((await expectAgreement(lab, schema, ['DELETE FROM post'])).outcomes)).toEqual(['27000']);
});

describe("a function that writes, called by the handler's own SQL", () => {
  const FUNCTIONS = `
    CREATE FUNCTION bump(wanted int) RETURNS int LANGUAGE plpgsql AS $$
      DECLARE n int; BEGIN UPDATE topic SET posts = posts + 1 WHERE id = wanted RETURNING posts INTO n; RETURN n; END $$;
    CREATE FUNCTION add_post(id int, body text) RETURNS post LANGUAGE sql AS $$ INSERT INTO post VALUES (id, 3, body) RETURNING * $$;
    CREATE FUNCTION purge(wanted int) RETURNS TABLE (gone int, text text) LANGUAGE plpgsql AS $$
      BEGIN RETURN QUERY DELETE FROM post WHERE topic = wanted RETURNING id, body; gone := 0; RETURN NEXT; END $$;
    CREATE FUNCTION twice(INOUT n int, OUT m int) LANGUAGE plpgsql AS $$ BEGIN m := bump($1); n := bump(n); END $$;`;

  it.each([
    ['SELECT bump(1)', ['update topic x1']],
    ['SELECT id, posts, bump(1) FROM topic ORDER BY id', ['update topic x1']],
    ['SELECT bump(bump(3)), CASE WHEN bump(2) > 9 THEN bump(1) END AS never', ['update topic x3']],
    [`SELECT * FROM add_post(7, 'seven')`, ['insert post x1']],
    [`SELECT (add_post(7, 'seven')).size`, ['insert post x1']],
    ['SELECT p.* FROM topic, purge(topic.id) p WHERE topic.id < 3 ORDER BY 1', ['delete post x3']],
    ['SELECT * FROM twice(3)', ['update topic x1']],
    ['SELECT twice(3)', ['update topic x1']],
    [`INSERT INTO post VALUES (bump(3) + 10, 1, 'x') RETURNING id`, ['update topic x1', 'insert post x1']],
  ])('is followed in %s', async (text, expected) => {
    const { plan, outcomes } = await expectAgreement(lab, SCHEMA + FUNCTIONS, [
      text,
      'TABLE topic ORDER BY id',
    ]);
    expect(codes(outcomes)).toEqual(['ok', 'ok']);
    expect(outline(plan)).toEqual(expected);
    expect(plan.assumptions).toEqual([]);
  });
});
