import { blockers, startScriptedApp, type Lab } from '../../support/scripted-app.js';
import { codes, expectAgreement, script } from '../agreement.js';
import { trigger } from './definitions.js';

let lab: Lab;
beforeAll(async () => void (lab = await startScriptedApp()));
afterAll(() => lab.close());

const SCHEMA = `
  CREATE TYPE address AS (city text, zip int);
  CREATE TABLE person (id int PRIMARY KEY, name text, tags text[], profile jsonb, home address);
  CREATE TABLE history (LIKE person);
  CREATE TABLE tally (name text PRIMARY KEY, total int);
  CREATE TABLE log (id serial PRIMARY KEY, line text);
  INSERT INTO tally VALUES ('a', 1), ('b', 2);
  CREATE FUNCTION bump() RETURNS int LANGUAGE sql AS $$ UPDATE tally SET total = total + 1 WHERE name = 'a' RETURNING total $$;
  CREATE PROCEDURE add(amount int, who text = 'a') LANGUAGE sql AS $$ UPDATE tally SET total = total + amount WHERE name = who $$;
  CREATE FUNCTION note(VARIADIC words text[]) RETURNS void LANGUAGE sql AS $$ INSERT INTO log (line) VALUES (words::text) $$;`;

const STEPS = [
  `INSERT INTO person VALUES (1, 'Ann', '{x,y}', '{"a": 1}', '(Oslo,1)'), (2, 'Bo', NULL, NULL, NULL) RETURNING *`,
  `INSERT INTO person (id, name) VALUES (3, 'Cy') RETURNING *`,
  'SELECT line FROM log ORDER BY id',
  'SELECT * FROM tally ORDER BY name',
];

const onPerson = (body: string, variables?: string) =>
  SCHEMA + trigger('run', 'BEFORE INSERT ON person FOR EACH ROW', body, variables);

const CASES: Record<string, [body: string, variables?: string, error?: string]> = {
  'assignments to an element, a slice, a key and a field of a field': [
    `list[3] := NEW.id; list[1:2] = '{7,8}'; NEW.tags[NEW.id + 2] := list; NEW.profile['b']['c'] := to_jsonb(NEW.name);
     NEW.home.zip := NEW.id`,
    'list int[];',
  ],
  'a field of a parameter of EXECUTE': [
    `EXECUTE 'SELECT $1.name || $1.id' INTO NEW.name USING NEW; EXECUTE 'SELECT $1.*' INTO r USING NEW; NEW.tags := ARRAY[r.name]`,
    'r record;',
  ],
  'several statements in one EXECUTE': [`EXECUTE 'SELECT bump(); SELECT '';'' || bump();' INTO NEW.name`],
  'a variable in brackets': [
    'IF (yes) THEN SELECT ((NEW.id)), (NEW.name) INTO r; NEW.name := r.name || r.id; RETURN (NEW); END IF',
    'yes boolean := true; r record;',
  ],
  'a loop over a cursor, whose parameters only its query sees': [
    'FOR r IN below(most := NEW.id) LOOP NEW.name := NEW.name || r.name || most; END LOOP',
    'most int := 9; below NO SCROLL CURSOR (most int) FOR SELECT * FROM tally WHERE total <= most ORDER BY name;',
  ],
  'a CASE, whose subject is evaluated once': [
    'CASE bump() WHEN 0 THEN NULL; WHEN 3 THEN NEW.name := 3; ELSE NULL; END CASE',
  ],
  'a write among the values of a notice': [`RAISE NOTICE '% %', NEW.id, bump()`],
  'the details of a handled error': [
    `BEGIN RAISE 'no %', NEW.id USING HINT = 'h'; EXCEPTION WHEN others THEN
       GET STACKED DIAGNOSTICS a = MESSAGE_TEXT, b := PG_EXCEPTION_HINT, c = PG_EXCEPTION_CONTEXT; NEW.name := a || b; END`,
    'a text; b text; c text;',
  ],
  'a variadic function': [`PERFORM note(NEW.name, 'b'), note(VARIADIC ARRAY['c'])`],
  'the order of rows that two statements add to one table': [
    `PERFORM note(NEW.name); INSERT INTO log (line) VALUES (NEW.id)`,
  ],
  'a local setting, which ends with its transaction': [
    `NEW.tags := ARRAY[nullif(current_setting('app.a', true), ''), nullif(current_setting('app.b', true), '')];
     SET LOCAL app.a = on; PERFORM set_config('app.b', NEW.name, true)`,
  ],
  'each way to copy a row': [
    `INSERT INTO history SELECT (NEW).*; INSERT INTO history SELECT (jsonb_populate_record(NEW, '{"id": 9}')).*;
     EXECUTE 'INSERT INTO history VALUES ($1.*), (($2).*)' USING NEW, coalesce(OLD, NEW)`,
  ],
  CALL: [`CALL add(NEW.id); CALL add(who => 'b', amount => bump())`],
  'LOCK TABLE': ['LOCK tally IN EXCLUSIVE MODE; SELECT max(total) INTO NEW.name FROM tally'],
  'FOREACH over null': ['FOREACH tag IN ARRAY NEW.tags LOOP NULL; END LOOP', 'tag text;', '22004'],
  'a loop up to null': ['FOR i IN 1..array_length(NEW.tags, 1) LOOP NULL; END LOOP', '', '22004'],
  'null for a NOT NULL variable': ['tag := NEW.tags[1]', `tag text NOT NULL := '';`, '22004'],
};

it.each(Object.entries(CASES))(
  'agrees with PostgreSQL on %s',
  async (_name, [body, variables, error = 'ok']) => {
    const { outcomes } = await expectAgreement(lab, onPerson(body, variables), STEPS);
    expect(codes(outcomes)).toEqual([error, error, 'ok', 'ok']);
  },
);

it('refuses a function that it cannot follow, and whose handler would hide its write', async () => {
  await lab.reset(`${SCHEMA}
    CREATE FUNCTION quietly() RETURNS void LANGUAGE plpgsql AS $$ DECLARE c refcursor;
      BEGIN OPEN c FOR SELECT 1; DELETE FROM tally; EXCEPTION WHEN others THEN NULL; END $$`);
  expect(blockers(await lab.preview(script(['SELECT quietly()']).handler))).toEqual([
    'unsupported_statement',
  ]);
});

it('keeps the values in a command of EXECUTE out of its refusal', async () => {
  await lab.reset(onPerson(`EXECUTE format('SELECT %I', upper(NEW.name))`));
  const plan = await lab.preview(script(STEPS).handler);
  expect(blockers(plan)).toEqual(['undeclared_trigger']);
  expect(JSON.stringify(plan)).not.toContain('ANN');
});

it('counts a notification about a new row once, when a later statement repeats it', async () => {
  const notify = trigger(
    'tell',
    'AFTER INSERT OR UPDATE ON log FOR EACH ROW',
    `PERFORM pg_notify('log', 'row ' || NEW.id)`,
  );
  const transaction = [`INSERT INTO log (line) VALUES ('a')`, `UPDATE log SET line = 'b'`];
  const { plan } = await expectAgreement(lab, SCHEMA + notify, [{ transaction }]);
  expect(plan.effects).toHaveLength(1);
});
