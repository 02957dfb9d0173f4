import fc from 'fast-check';
import { pick, rarely, sometimes, sql, TABLES } from './schemas.js';

/** They show every column of the tables, so that any plain write fits them too. `swapped` renames `a` and `b`. */
export const UPDATABLE_VIEWS = `
  CREATE VIEW swapped AS SELECT id, b AS a, a AS b, s, n, m, j, a + id AS total FROM t0 WHERE id <> 2;
  CREATE VIEW checked AS SELECT id, a, b, s, n, m, j FROM swapped v WHERE total IS DISTINCT FROM 4 WITH CHECK OPTION;
  CREATE VIEW unmatched AS SELECT id, a, b, s, n, m, j FROM t1 WHERE NOT EXISTS (SELECT FROM t0 WHERE t0.id = t1.b)
    WITH LOCAL CHECK OPTION;
  ALTER VIEW swapped ALTER b SET DEFAULT 1; ALTER VIEW checked ALTER s SET DEFAULT 'v'`;

/** Leaves out the statements that a server is too old for. */
export function forVersion(sequence: string[][], serverVersion: number): string[][] {
  const since = (text: string): number => {
    if (/RETURNING.*\bold\b/s.test(text)) return 18;
    if (!text.startsWith('MERGE')) return 14;
    return /^MERGE INTO (swapped|checked|unmatched)|BY SOURCE|RETURNING/.test(text) ? 17 : 15;
  };
  return sequence.map((transaction) => transaction.filter((text) => since(text) * 10_000 <= serverVersion));
}

type Sql = fc.Arbitrary<string>;

/** The pieces of plain statements. `rows` marks where a condition on `x` can be added to take fewer rows. */
interface Pieces {
  rows: string;
  source: Sql;
  onConflict: Sql;
  returning: Sql;
  number: (alias: string) => Sql;
  condition: (alias: string) => Sql;
  assignments: (alias: string) => Sql;
}

/** Writes to views, writes inside `WITH`, `MERGE`, and `RETURNING old`. */
export function compoundStatement(pieces: Pieces): Sql {
  const { rows, source, onConflict, returning, number, condition, assignments } = pieces;
  const [table, view] = [pick(...TABLES), pick('swapped', 'checked', 'unmatched')];
  const write = (target: Sql | string): Sql =>
    fc.oneof(
      sql`INSERT INTO ${target} AS x ${source} ${sometimes(onConflict)}`,
      sql`UPDATE ${target} x SET ${assignments('x')} WHERE ${rows} ${condition('x')}`,
      sql`DELETE FROM ${target} x WHERE ${rows} ${condition('x')}`,
    );
  const fedBy = (target: string, cte: string): Sql =>
    fc.oneof(
      sql`INSERT INTO ${target} AS x (id, a, b) SELECT id + ${pick(0, 6)}, a, b FROM ${cte} ORDER BY 1, 2, 3`,
      sql`UPDATE ${target} x SET b = (SELECT max(a) FROM ${cte}) WHERE x.a IN (SELECT id FROM ${cte})`,
      sql`DELETE FROM ${target} x WHERE x.id IN (SELECT a FROM ${cte})`,
    );
  const withWrites = fc
    .shuffledSubarray(TABLES, { minLength: 3 })
    .chain(([one, two]) =>
      fc.oneof(
        sql`WITH w AS (${write(fc.oneof(table, view))} RETURNING x.*) SELECT w.id, w.s, w.j, q.a FROM w LEFT JOIN ${table} q USING (id)`,
        sql`WITH w AS (${write(one)} RETURNING x.*) ${fedBy(two, 'w')} ${returning}`,
        sql`WITH w AS (${write(one)} RETURNING x.*), v AS (${fedBy(two, 'w')} RETURNING x.id) SELECT count(*) FROM v`,
        sql`WITH w AS (${write(one)}) ${write(two)} ${returning}`,
        sql`WITH w AS (${write(one)}) INSERT INTO ${one} AS x ${source}`,
      ),
    );

  const when = (alias: string): Sql => sql`AND ${condition(alias)}`;
  // Two branches with `(a, b) = (SELECT ...)` have crashed PostgreSQL 18.6.
  const set = (alias: string): Sql => assignments(alias).filter((text) => !text.includes(') = (SELECT'));
  const change = (alias: string): Sql =>
    fc.oneof({ weight: 3, arbitrary: sql`UPDATE SET ${set(alias)}` }, pick('DELETE', 'DO NOTHING'));
  const insert = fc.oneof(
    {
      weight: 4,
      arbitrary: sql`INSERT (id, a, b, s) VALUES (y.id, ${number('y')}, ${pick('y.b', 'DEFAULT')}, s)`,
    },
    pick('INSERT VALUES (id + 6, a)', 'INSERT DEFAULT VALUES', 'DO NOTHING'),
  );
  const merge = sql`MERGE INTO ${fc.oneof({ weight: 9, arbitrary: table }, view)} x
    USING (SELECT id, a, b, s, n FROM ${table} x WHERE ${rows} ${condition('x')}) y ON x.id = y.${pick('id', 'id', 'a')}
    ${sometimes(sql`WHEN MATCHED ${fc.oneof(when('x'), when('y'))} THEN ${change('y')}`, 2)}
    ${fc.oneof(
      sql`WHEN MATCHED THEN ${change('x')}`,
      sql`WHEN NOT MATCHED ${sometimes(when('y'))} THEN ${insert}`,
      sql`WHEN NOT MATCHED THEN ${insert} WHEN MATCHED THEN ${change('y')}`,
    )}
    ${sometimes(sql`WHEN NOT MATCHED BY SOURCE ${when('x')} THEN ${change('x')}`, 8)}
    ${sometimes(sql`RETURNING ${pick('*', 'merge_action(), x.id, y.s', 'old.a, new.a, y')}`, 6)}`;

  const versions = sql`${write(fc.oneof(table, view))}
    RETURNING ${pick('old.*, new.*', 'old.a + new.b, s, to_jsonb(old)', 'WITH (NEW AS n2) n2 IS NULL, old')} ${rarely(', x.id', 2)}`;

  return fc.oneof(
    { weight: 4, arbitrary: sql`${write(view)} ${returning}` },
    { weight: 4, arbitrary: withWrites },
    { weight: 4, arbitrary: merge },
    versions,
  );
}
