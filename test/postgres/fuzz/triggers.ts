import fc from 'fast-check';
import { pick, rarely, smallInt, sometimes, sql, TABLES } from './schemas.js';

// Each trigger, and each step of its body, announces its kind in a notice. The tally counts PostgreSQL's notices, so it
// says what has run, and not only what was generated.

const table = pick(...TABLES);
const column = pick('id', 'a', 'b');
const field = sql`${pick('NEW', 'NEW', 'OLD')}.${column}`;

const number = fc.oneof(
  { weight: 4, arbitrary: field },
  { weight: 2, arbitrary: pick('v') },
  smallInt,
  sql`coalesce(NEW.${column}, OLD.${column}, 0)`,
  sql`(${field} + v + 1) % 6`,
);

const test = fc.oneof(
  { weight: 3, arbitrary: sql`${number} ${pick('=', '<', '>', '<>')} ${smallInt}` },
  sql`TG_OP ${pick('=', '<>')} '${pick('INSERT', 'UPDATE', 'DELETE')}'`,
  pick('NEW.a IS DISTINCT FROM OLD.a', 'NEW.s IS NULL', 'FOUND', 'NOT FOUND'),
  sql`EXISTS (SELECT FROM ${table} q WHERE q.${column} = ${number})`,
);

const announced = (kind: string, text: fc.Arbitrary<string>) => sql`RAISE NOTICE '${kind}'; ${text}`;

const log = (value: fc.Arbitrary<string> | string) =>
  sql`INSERT INTO ${pick('log', 'audit')} (what, value) VALUES (TG_NAME || ' ' || TG_OP, ${value});`;

const writeToTable = fc.oneof(
  {
    weight: 3,
    arbitrary: sql`UPDATE ${table} q SET ${pick('a', 'b', 'b', 'id')} = ${fc.oneof(number, pick('q.b + 1'))} WHERE q.${column} = ${number};`,
  },
  sql`DELETE FROM ${table} q WHERE q.${column} = ${number};`,
  sql`INSERT INTO ${table} (id, a) VALUES (coalesce(${number}, 0) + 6, ${number}) ${rarely('ON CONFLICT DO NOTHING', 2)};`,
);

interface Shape {
  readonly isBeforeRow?: boolean;
  readonly isDeferrable?: boolean;
  readonly transitionTables?: readonly string[];
}

/** Triggers that write each other's tables must stop. A deferred one starts again at depth 1, so it counts its turns. */
const bounded = ({ isDeferrable }: Shape) =>
  isDeferrable
    ? 'UPDATE totals SET total = total + 1 WHERE id = -1 AND total < 4; IF FOUND THEN'
    : 'IF pg_trigger_depth() < 3 THEN';

function simpleStep(shape: Shape): fc.Arbitrary<string> {
  const { isBeforeRow, transitionTables = [] } = shape;
  const changeRow = fc.oneof(
    { weight: 4, arbitrary: sql`NEW.${pick('a', 'b')} := ${number};` },
    sql`NEW.s := ${pick('upper(NEW.s)', 'OLD.s', `NEW.s || 'z'`, 'v')};`,
    sql`NEW.n := ${pick('v / 3.0', 'coalesce(OLD.n, 0) + 1')};`,
    sql`NEW.id := ${pick('least(NEW.id + 1, 11)', 'coalesce(OLD.id, NEW.id)')};`,
  );
  const steps: [weight: number, kind: string, text: fc.Arbitrary<string>][] = [
    [isBeforeRow ? 8 : 1, 'assignment to NEW', changeRow],
    // A running hash, which shows any difference in the order of firing.
    [
      4,
      'counter',
      pick(
        `UPDATE totals SET total = abs(hashtext(concat(total, TG_NAME, TG_OP, NEW.id, OLD.id)) % 9973) WHERE id = -2;`,
      ),
    ],
    [2, 'variable', sql`v := ${number};`],
    [
      2,
      'SELECT INTO',
      sql`SELECT ${pick('count(*)', 'max(q.a)')} INTO v FROM ${table} q WHERE q.${column} <> ${number};`,
    ],
    [
      1,
      'SELECT INTO',
      sql`SELECT ${pick('total INTO v FROM totals WHERE id = 1', 'count(*) % 6 INTO v FROM log')};`,
    ],
    [
      2,
      'FOUND',
      sql`SELECT * INTO r FROM ${table} q WHERE q.${column} = ${number} ORDER BY q.id, q.b; IF FOUND THEN v := r.b; END IF;`,
    ],
    [4, 'audit row', log(fc.oneof(number, pick('NEW::text', 'to_jsonb(OLD)', 'TG_TABLE_NAME', 'FOUND')))],
    [
      2,
      'counter',
      sql`UPDATE totals SET total = ${pick('total + 1', '(total * 2 + coalesce(NEW.id, OLD.id, 1)) % 7')} WHERE id = ${fc.oneof(number, pick(1))} ${rarely('RETURNING total % 6 INTO v', 3)};`,
    ],
    [
      1,
      'counter',
      sql`INSERT INTO totals VALUES (coalesce(${number}, 0), 1) ON CONFLICT (id) DO UPDATE SET total = totals.total + 1;`,
    ],
    [
      4,
      'write to a fuzzed table',
      sql`${bounded(shape)} ${writeToTable} GET DIAGNOSTICS v = ROW_COUNT; END IF;`,
    ],
    [
      1,
      'NOTIFY',
      fc.oneof(sql`PERFORM pg_notify('fuzz', TG_OP || ${number});`, pick(`NOTIFY fuzz, 'fixed';`)),
    ],
    [
      1,
      'EXECUTE USING',
      sql`EXECUTE format('SELECT count(*) FROM %I.%I WHERE a = $1', TG_TABLE_SCHEMA, TG_TABLE_NAME) INTO v USING ${number};`,
    ],
    [
      1,
      'EXECUTE USING',
      sql`EXECUTE 'INSERT INTO log VALUES ($1, ($2).a)' USING TG_WHEN, ${pick('NEW', 'OLD')};`,
    ],
    [1, 'TG_ARGV', fc.oneof(pick('v := TG_ARGV[0];'), log('TG_ARGV[1] || TG_NARGS'))],
    [2, 'helper function', fc.oneof(sql`PERFORM note((${number})::int);`, sql`v := bump((${number})::int);`)],
  ];
  if (transitionTables.length > 0) {
    const rows = pick(...transitionTables);
    const use = fc.oneof(
      sql`INSERT INTO log SELECT TG_NAME, q.id || ' ' || q.a FROM ${rows} q;`,
      sql`UPDATE totals SET total = total + (SELECT count(*) FROM ${rows}) WHERE id = 1;`,
    );
    steps.push([20, 'transition table', use]);
  }
  return fc.oneof(...steps.map(([weight, kind, text]) => ({ weight, arbitrary: announced(kind, text) })));
}

function body(shape: Shape): fc.Arbitrary<string> {
  const simple = simpleStep(shape);
  const loop = fc.oneof(
    sql`FOR i IN 1..least(coalesce(${number}, 0), 2) LOOP ${simple} END LOOP;`,
    sql`FOR w IN SELECT q.id FROM ${table} q WHERE q.a = ${number} ORDER BY 1 LOOP v := w; ${simple} EXIT WHEN ${test}; END LOOP;`,
    sql`w := 0; WHILE w < 2 LOOP w := w + 1; CONTINUE WHEN ${test}; ${simple} END LOOP;`,
  );
  const raise = sql`RAISE ${pick(`EXCEPTION 'no %', v`, 'check_violation', `'no' USING ERRCODE = 'U0001', COLUMN = 'a'`)};`;
  const step = fc.oneof(
    { weight: 10, arbitrary: simple },
    {
      weight: 3,
      arbitrary: announced(
        'condition',
        sql`IF ${test} THEN ${simple} ${sometimes(sql`ELSE ${simple}`)} END IF;`,
      ),
    },
    { weight: 2, arbitrary: announced('loop', loop) },
    sql`IF ${field} = ${smallInt} THEN ${announced('RAISE', raise)} END IF;`,
    {
      weight: shape.isBeforeRow ? 2 : 0,
      arbitrary: sql`IF ${test} THEN ${announced('RETURN NULL', pick('RETURN NULL;'))} END IF;`,
    },
  );
  const ending = pick(
    'RETURN coalesce(NEW, OLD);',
    `IF TG_OP = 'DELETE' THEN RETURN OLD; END IF; RETURN NEW;`,
  );
  return sql`${fc.array(step, { minLength: 1, maxLength: 3 }).map((steps) => steps.join(' '))} ${ending}`;
}

const TRANSITION_TABLES = { INSERT: ['new'], UPDATE: ['old', 'new'], DELETE: ['old'] };

function whenFor(events: readonly string[]): fc.Arbitrary<string> {
  const rows = [...(events.includes('DELETE') ? [] : ['NEW']), ...(events.includes('INSERT') ? [] : ['OLD'])];
  if (rows.length === 0) return pick('pg_trigger_depth() = 0');
  const compared = sql`${pick(...rows)}.${column} ${pick('<', '>', '<>')} ${smallInt}`;
  return rows.length === 1 ? compared : fc.oneof(compared, sql`NEW.a IS DISTINCT FROM OLD.a`);
}

const outline = fc.record({
  timing: pick('BEFORE', 'AFTER'),
  level: pick('ROW', 'ROW', 'ROW', 'STATEMENT'),
  events: fc.subarray(['INSERT', 'UPDATE', 'DELETE'], { minLength: 1 }),
  // Foreign keys are triggers too, whose names start with RI_ConstraintTrigger.
  prefix: pick('A', 'z'),
  variant: pick('plain', 'plain', 'plain', 'UPDATE OF', 'transition', 'constraint'),
  deferral: pick('', 'DEFERRABLE', 'DEFERRABLE INITIALLY DEFERRED', 'DEFERRABLE INITIALLY DEFERRED'),
  hasWhen: pick(false, false, false, true),
  isOnPartition: pick(false, false, false, false, false, false, false, true),
});

function trigger(on: string, at: number, number: number): fc.Arbitrary<string> {
  return outline.chain(({ variant, prefix, deferral, hasWhen, isOnPartition, ...chosen }) => {
    const [isConstraint, hasTransition] = [variant === 'constraint', variant === 'transition'];
    const timing = isConstraint || hasTransition ? 'AFTER' : chosen.timing;
    const level = isConstraint ? 'ROW' : chosen.level;
    const events = hasTransition ? chosen.events.slice(-1) : chosen.events;
    const transitions: string[] = hasTransition ? TRANSITION_TABLES[events[0]] : [];
    const shape = {
      isBeforeRow: timing === 'BEFORE' && level === 'ROW',
      isDeferrable: isConstraint && deferral !== '',
      transitionTables: transitions.map((age) => `${age}_rows`),
    };
    const kinds = [
      `${timing} ${level}`,
      hasWhen && 'WHEN',
      variant === 'UPDATE OF' && events.includes('UPDATE') && variant,
      isConstraint && (deferral.endsWith('DEFERRED') ? 'deferred trigger' : 'constraint trigger'),
      timing === 'AFTER' && level === 'ROW' && `${prefix === 'A' ? 'before' : 'after'} foreign keys`,
    ];
    const name = `${at}_${number}`;
    const listed =
      variant === 'UPDATE OF' ? pick('UPDATE OF a', 'UPDATE OF id, b', 'UPDATE OF s') : pick('UPDATE');
    return sql`
      CREATE FUNCTION f${name}() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE v int := 1; w int; r record; BEGIN
        RAISE NOTICE '${kinds.filter(Boolean).join()}' USING DETAIL = TG_OP; ${body(shape)} END $$;
      CREATE ${isConstraint ? 'CONSTRAINT' : ''} TRIGGER "${prefix}${name}"
        ${timing} ${listed.map((update) => events.join(' OR ').replace('UPDATE', update))}
        ON ${isOnPartition ? pick(`low${at}`, `high${at}`) : on} ${isConstraint ? deferral : ''}
        ${hasTransition ? `REFERENCING ${transitions.map((age) => `${age} TABLE AS ${age}_rows`).join(' ')}` : ''}
        FOR EACH ${level} ${hasWhen ? sql`WHEN (${whenFor(level === 'ROW' ? events : ['INSERT', 'DELETE'])})` : ''}
        EXECUTE FUNCTION f${name}('${smallInt}', 'a"b')`;
  });
}

const triggerInC = (on: string) =>
  fc.oneof(
    sql`ALTER TABLE ${on} ADD words tsvector; CREATE TRIGGER search BEFORE INSERT OR UPDATE ON ${on}
      FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.simple', s)`,
    sql`CREATE EXTENSION IF NOT EXISTS moddatetime; ALTER TABLE ${on} ADD stamp ${pick('timestamptz', 'timestamp')};
      CREATE TRIGGER stamp BEFORE UPDATE ON ${on} FOR EACH ROW EXECUTE FUNCTION moddatetime(stamp)`,
  );

const triggersOn = (on: string, at: number) =>
  fc.tuple(
    ...[0, 1, 2, 3].map((number) => sometimes(trigger(on, at, number), 2)),
    sometimes(triggerInC(on), 6),
  );

/** A schema's triggers, of which one in four has none. One that PostgreSQL rejects is left out. */
export const triggers = fc.oneof(fc.constant<string[]>([]), {
  weight: 3,
  arbitrary: fc.tuple(...TABLES.map(triggersOn)).map((lists) => lists.flat().filter(Boolean)),
});

/** The tables that only triggers and functions write. */
export const LOGS = ['log', 'audit', 'totals'];

export const EMPTY_LOGS = `
  DELETE FROM log; DELETE FROM audit; DELETE FROM totals; INSERT INTO totals VALUES (-2, 0), (-1, 0), (0, 0), (1, 0), (2, 3)`;

export const HELPERS = `
  CREATE TABLE log (what text, value text);
  CREATE TABLE audit (id serial PRIMARY KEY, what text, value text);
  CREATE TABLE totals (id int PRIMARY KEY, total int NOT NULL);
  ${EMPTY_LOGS};
  CREATE FUNCTION note(int) RETURNS void LANGUAGE sql AS $$ INSERT INTO log VALUES ('note', $1) $$;
  CREATE FUNCTION bump(key int) RETURNS int LANGUAGE plpgsql AS $$ DECLARE result int; BEGIN
    RAISE NOTICE 'function that writes';
    UPDATE totals SET total = total + 1 WHERE id = key RETURNING total INTO result;
    IF NOT FOUND THEN PERFORM note(key); END IF;
    RETURN result % 6;
  END $$;
  CREATE FUNCTION retag(key int, tag int) RETURNS SETOF int LANGUAGE plpgsql AS $$ BEGIN
    RAISE NOTICE 'function that writes';
    RETURN QUERY UPDATE t0 SET b = tag WHERE id = key RETURNING a;
    DELETE FROM t1 WHERE id = tag;
  END $$`;

/** Statements that call those functions themselves. */
export const helperCall = fc.oneof(
  sql`SELECT ${pick('bump', 'note')}(«${smallInt}»)`,
  sql`SELECT q.id, bump(q.a) FROM (SELECT id, a FROM ${table} ORDER BY id, a) q`,
  sql`SELECT * FROM retag(${smallInt}, «${smallInt}»)`,
  sql`SELECT bump(bump(${smallInt})), (SELECT sum(total) FROM totals)`,
  sql`INSERT INTO ${table} (id, a) VALUES (${smallInt} + 6, bump(${smallInt}))`,
  pick('TABLE totals', 'SELECT what, value FROM audit UNION ALL TABLE log'),
);
