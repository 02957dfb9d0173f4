import fc from 'fast-check';

/** Every table has these columns, so that any statement fits any table. What differs is the rules on them. */
export const COLUMNS = ['id', 'a', 'b', 's', 'n', 'm', 'j'];
export const TABLES = ['t0', 't1', 'other."T 2"'];

/** Few distinct values, so that rows collide and reference each other often. */
export const smallInt = fc.integer({ min: 0, max: 5 });
export const word = fc.constantFrom('x', 'X', 'yy', '', 'é😀', 'a"b', '\\,)');

export function sometimes<T>(arbitrary: fc.Arbitrary<T>, oneIn = 3): fc.Arbitrary<T | ''> {
  return fc.oneof({ weight: oneIn - 1, arbitrary: fc.constant('' as const) }, { weight: 1, arbitrary });
}

export function rarely(text: string, oneIn = 6): fc.Arbitrary<string> {
  return sometimes(fc.constant(text), oneIn);
}

/** A template whose holes are arbitraries. */
export function sql(
  parts: TemplateStringsArray,
  ...holes: (fc.Arbitrary<unknown> | string)[]
): fc.Arbitrary<string> {
  return fc
    .tuple(...holes.map((hole) => (typeof hole === 'string' ? fc.constant(hole) : hole)))
    .map((values) => String.raw({ raw: parts }, ...values));
}

export const pick = fc.constantFrom;

const timing = sometimes(pick('DEFERRABLE', 'DEFERRABLE INITIALLY DEFERRED'), 4);
const action = pick('CASCADE', 'CASCADE', 'SET NULL', 'SET DEFAULT', 'NO ACTION', 'RESTRICT');

const columns = sql`
  id int NOT NULL ${rarely('DEFAULT 5')},
  a int ${rarely('NOT NULL', 10)} ${sometimes(sql`DEFAULT ${smallInt}`)},
  b ${pick('int', 'int', 'bigint', 'smallint', 'small')} ${sometimes(sql`DEFAULT ${smallInt}`)},
  s ${pick('text', 'text', 'varchar(3)', 'char(3)')} ${rarely(`DEFAULT 'x'`)},
  n ${pick('numeric', 'numeric(3,1)', 'float8')},
  m mood,
  j ${pick('jsonb', 'json')}
  ${rarely(', g int GENERATED ALWAYS AS (a + b) STORED', 4)}`;

const rule = (table: string) =>
  fc.oneof(
    sql`ALTER TABLE ${table} ADD CHECK (${pick('a <> 4', 'a <= b + 3', 'length(s) < 3', 'n IS NULL OR n < 5')})`,
    sql`ALTER TABLE ${table} ADD UNIQUE (${pick('a', 's', 'n', 'a, b', 'b, s')}) ${timing}`,
    sql`ALTER TABLE ${table} ADD UNIQUE NULLS NOT DISTINCT (${pick('a, b', 'a, s, m')})`,
    sql`CREATE UNIQUE INDEX ON ${table} (${pick('b', 'lower(s)', '(a + b)')}) ${rarely('WHERE a > 1', 2)}`,
    sql`ALTER TABLE ${table} ADD EXCLUDE USING gist (int8range(b, b + 2) WITH &&) ${rarely('WHERE (a > 2)', 2)} ${timing}`,
  );

const foreignKey = (table: string) =>
  fc.oneof(
    {
      weight: 6,
      arbitrary: sql`ALTER TABLE ${table} ADD FOREIGN KEY (${pick('a', 'a', 'b', 'b', 'id')}) REFERENCES ${pick(...TABLES)} (id)`,
    },
    {
      weight: 1,
      arbitrary: sql`ALTER TABLE ${table} ADD FOREIGN KEY (b, a) REFERENCES ${pick(...TABLES)} (id, a) ${rarely('MATCH FULL', 3)}`,
    },
  );

const key = pick(
  'PRIMARY KEY (id)',
  'PRIMARY KEY (id)',
  'PRIMARY KEY (id), UNIQUE (id, a)',
  'UNIQUE (id)',
  'PRIMARY KEY (id, a)',
  'CHECK (true)',
);

const definition = (table: string, at: number) =>
  fc.oneof(
    { weight: 5, arbitrary: sql`CREATE TABLE ${table} (${columns}, ${key})` },
    {
      weight: 1,
      arbitrary: sql`CREATE TABLE ${table} (${columns}, ${key}) PARTITION BY RANGE (id);
        CREATE TABLE low${String(at)} PARTITION OF ${table} FOR VALUES FROM (0) TO (3);
        CREATE TABLE high${String(at)} PARTITION OF ${table} FOR VALUES FROM (3) TO (12)`,
    },
  );

export const literalRow = (id: fc.Arbitrary<unknown> | string) =>
  sql`${id}, ${nullable(smallInt)}, ${nullable(smallInt)}, ${nullable(sql`'${word}'`)}, ${nullable(pick('1', '1.0', '2.25', `'NaN'`))},
    ${nullable(pick(`'up'`, `'down'`))}, ${nullable(pick(`'null'`, `'{"k": 12345678901234567890}'`, `'["\\"", 1]'`))}`;

function nullable(value: fc.Arbitrary<unknown>) {
  return fc.oneof({ weight: 4, arbitrary: value }, { weight: 1, arbitrary: fc.constant('NULL') });
}

export const PRELUDE = `
  DROP SCHEMA IF EXISTS public, other CASCADE; CREATE SCHEMA public; CREATE SCHEMA other;
  CREATE TYPE mood AS ENUM ('up', 'down');
  CREATE DOMAIN small AS int CHECK (VALUE < 9)`;

export const VIEW =
  'CREATE VIEW pairs AS SELECT t0.id, t0.a, t1.b, t1.s FROM t0 LEFT JOIN t1 ON t1.id = t0.a';

const forEachTable = (arbitrary: (table: string, at: number) => fc.Arbitrary<string[]>) =>
  fc.tuple(...TABLES.map(arbitrary)).map((lists) => lists.flat());

/** `extras` are rules and rows. One that PostgreSQL rejects, such as a key to a column that is not unique, is left out. */
export const schema = fc.record({
  tables: fc.tuple(...TABLES.map(definition)),
  extras: fc
    .tuple(
      forEachTable((table) => fc.array(rule(table), { maxLength: 2 })),
      forEachTable((table) =>
        fc.array(sql`${foreignKey(table)} ON DELETE ${action} ON UPDATE ${action} ${timing}`, {
          maxLength: 3,
        }),
      ),
      forEachTable((table) =>
        fc.array(sql`INSERT INTO ${table} VALUES (${literalRow(smallInt)})`, { maxLength: 14, size: 'max' }),
      ),
    )
    // Rows are offered twice, since a child may come before its parent.
    .map(([rules, keys, rows]) => [...rules, ...keys, ...rows, ...rows.filter((_row, at) => at % 2 === 0)]),
});
