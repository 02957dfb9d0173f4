import type { ClientBase } from 'pg';
import { DeclaredChanges } from '../../../lib/plan/declared-changes.js';
import { Findings } from '../../../lib/plan/issue.js';
import { Budget, DEFAULT_LIMITS } from '../../../lib/plan/limits.js';
import { netChanges } from '../../../lib/plan/net-changes.js';
import { atOnce } from '../../../lib/plan/pacing.js';
import { Provenance } from '../../../lib/plan/unknowns/provenance.js';
import { Catalog, type CatalogCache } from '../../../lib/postgres/catalog/catalog.js';
import { Connection } from '../../../lib/postgres/wire/connection.js';
import { Journal } from '../../../lib/postgres/session/journal.js';
import { Observer } from '../../../lib/postgres/observe/observer.js';
import { Predictor } from '../../../lib/postgres/predict/predictor.js';
import { Session } from '../../../lib/postgres/session/session.js';
import { TABLES } from './schemas.js';
import { withParameters } from './statements.js';

const AS_TEXT = { getTypeParser: () => (text: string) => text };

/** Rows as sorted lines, by table. */
export type Contents = Record<string, string[]>;

interface Side {
  begin(): unknown;
  query(
    text: string,
    values: string[],
  ): Promise<{ rowCount: number | null; rows: readonly unknown[]; fields }>;
  commit(): Promise<unknown>;
}

/** What a client can tell from each statement and each commit. */
async function play(side: Side, sequence: string[][]): Promise<unknown[]> {
  const failure = ({ code, constraint, table, column }) => ({ code, constraint, table, column });
  const outcomes = [];
  for (const transaction of sequence) {
    await side.begin();
    for (const marked of transaction) {
      const outcome = await side.query(...withParameters(marked)).then(
        ({ rowCount, rows, fields }) => ({
          rowCount,
          fields: fields.map(({ name, dataTypeID }) => `${name}:${dataTypeID}`),
          rows: rows.map((row) => JSON.stringify(row)).toSorted(),
        }),
        failure,
      );
      outcomes.push({ statement: marked, ...outcome });
    }
    outcomes.push(await side.commit().then(() => 'ended', failure));
  }
  return outcomes;
}

export async function contents(client: ClientBase): Promise<Contents> {
  const results = await client.query({
    text: TABLES.map((table) => `TABLE ${table}`).join(';'),
    rowMode: 'array',
    types: AS_TEXT,
  });
  return Object.fromEntries(
    TABLES.map((table, at) => [
      table.replaceAll('"', ''),
      results[at].rows.map((row) => JSON.stringify(row)).toSorted(),
    ]),
  );
}

/** The oracle: PostgreSQL itself, through the plain driver. A commit is stood in for by firing its checks. */
export async function really(client: ClientBase, sequence: string[][], deferred: string | null) {
  await client.query('BEGIN');
  try {
    const outcomes = await play(
      {
        begin: () => client.query('SAVEPOINT unit'),
        query: (text, values) =>
          client.query({ text, values, rowMode: 'array', types: AS_TEXT, queryMode: 'extended' }),
        commit: () =>
          client
            .query(
              `SET CONSTRAINTS ALL IMMEDIATE; ${deferred ? `SET CONSTRAINTS ${deferred} DEFERRED;` : ''} RELEASE unit`,
            )
            .catch(async (error) => {
              await client.query('ROLLBACK TO unit; RELEASE unit');
              if (error.code !== '25P02') throw error;
            }),
      },
      sequence,
    );
    return { outcomes, contents: await contents(client) };
  } finally {
    await client.query('ROLLBACK');
  }
}

/** The library's side: a preview's prediction in a READ ONLY transaction, or an execution's observation. */
export async function throughLibrary(
  mode: 'predict' | 'observe',
  client: ClientBase,
  cache: CatalogCache,
  sequence: string[][],
  before: Contents,
) {
  const connection = new Connection(client);
  const budget = new Budget(DEFAULT_LIMITS);
  const run = {
    connection,
    budget,
    catalog: new Catalog(connection, cache, 'fuzz'),
    findings: new Findings(),
    provenance: new Provenance(),
    triggers: {},
    declaredChanges: new DeclaredChanges(),
    writableTables: new Set<number>(),
  };
  const journal = new Journal(budget);
  const session = new Session(
    run,
    mode === 'predict' ? new Predictor(run, journal) : new Observer(run, journal),
    journal,
  );

  connection.defer(`BEGIN ISOLATION LEVEL REPEATABLE READ ${mode === 'predict' ? 'READ ONLY' : ''}`);
  try {
    let level: number;
    const outcomes = await play(
      {
        begin: () => (level = session.begin()),
        query: (text, values) => session.query(text, values),
        commit: () => session.commit(level),
      },
      sequence,
    );
    if (session.fatalError) throw session.fatalError;
    const changes = atOnce(netChanges(journal.writes, (table) => ({ ...table, unlisted: null })));
    return { refusal: run.findings.refusal, result: { outcomes, contents: applied(changes, before) } };
  } finally {
    await connection.rollback();
  }
}

/** A change that is not net, or whose old row was never there, leaves a line that the oracle will not have. */
function applied(changes, before: Contents): Contents {
  const after = Object.fromEntries(Object.entries(before).map(([table, rows]) => [table, [...rows]]));
  const lines = changes.flatMap(({ table, items }) =>
    items.map((item) => ({
      rows: after[table.name],
      old: item.before && JSON.stringify(item.before),
      new: item.after && JSON.stringify(item.after),
    })),
  );
  for (const line of lines.filter(({ old }) => old)) {
    const at = line.old === line.new ? -1 : line.rows.indexOf(line.old);
    if (at < 0) line.rows.push(`not a change of a stored row: ${line.old}`);
    else line.rows.splice(at, 1);
  }
  for (const line of lines) if (line.new) line.rows.push(line.new);
  return Object.fromEntries(Object.entries(after).map(([table, rows]) => [table, rows.toSorted()]));
}
