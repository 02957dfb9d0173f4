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
import { LOGS } from './triggers.js';

const AS_TEXT = { getTypeParser: () => (text: string) => text };

/** Rows as sorted lines, by table. */
export type Contents = Record<string, string[]>;

/** A sequence of transactions, and the database that it starts from. */
export interface Trial {
  readonly client: ClientBase;
  readonly cache: CatalogCache;
  readonly sequence: string[][];
  readonly before: Contents;
  /** The names of the constraints that are initially deferred. */
  readonly deferred: string | null;
}

export type Notice = Readonly<{ message: string; detail?: string; where: string }>;

export interface Played {
  /** What each step gave. A step is a statement or a commit. */
  readonly outcomes: Readonly<{ statement?: string; code?: string }>[];
  readonly contents: Contents;
  /** PostgreSQL's notices in each step. */
  readonly notices?: Notice[][];
  readonly notifications?: string[];
}

const ALL_TABLES = [...TABLES, ...LOGS];

/** The time and a sequence's next value differ from run to run. */
function masked(line: string, table?: string): string {
  const timeless = line.replaceAll(/\d{4}-\d\d-\d\d[ T][\d:.]+([+-][\d:]+)?/g, '<now>');
  return table === 'audit' ? timeless.replace(/\d+/, '<id>') : timeless;
}

interface Side {
  begin(): unknown;
  query(
    text: string,
    values: string[],
  ): Promise<{ rowCount: number | null; rows: readonly unknown[]; fields }>;
  commit(): Promise<unknown>;
}

/** What a client can tell from each statement and each commit. */
async function play(side: Side, sequence: string[][], onStep?: (at: number) => void) {
  const failure = ({ code, constraint, table, column }) => ({ code, constraint, table, column });
  const outcomes = [];
  for (const transaction of sequence) {
    await side.begin();
    for (const marked of transaction) {
      onStep?.(outcomes.length);
      const outcome = await side.query(...withParameters(marked)).then(
        ({ rowCount, rows, fields }) => ({
          rowCount,
          fields: fields.map(({ name, dataTypeID }) => `${name}:${dataTypeID}`),
          rows: rows.map((row) => masked(JSON.stringify(row))).toSorted(),
        }),
        failure,
      );
      outcomes.push({ statement: marked, ...outcome });
    }
    onStep?.(outcomes.length);
    outcomes.push(await side.commit().then(() => 'ended', failure));
  }
  return outcomes;
}

export async function contents(client: ClientBase): Promise<Contents> {
  const results = await client.query({
    text: ALL_TABLES.map((table) => `TABLE ${table}`).join(';'),
    rowMode: 'array',
    types: AS_TEXT,
  });
  return Object.fromEntries(
    ALL_TABLES.map((table, at) => [
      table.replaceAll('"', ''),
      results[at].rows.map((row) => masked(JSON.stringify(row), table)).toSorted(),
    ]),
  );
}

/** Removes the rows of earlier runs, so that each new row version goes after all others, and not into a gap. */
async function sweep(client: ClientBase): Promise<void> {
  await client.query(`VACUUM (PROCESS_TOAST false, INDEX_CLEANUP on) ${TABLES.join(', ')}`);
}

/** The oracle: PostgreSQL itself, through the plain driver. A commit is stood in for by firing its checks. */
export async function really(
  { client, sequence, deferred }: Trial,
  { setup = '', commits = false } = {},
): Promise<Played> {
  const [notices, notifications]: [Notice[][], string[]] = [[], []];
  const onNotice = (notice) => notices.at(-1)?.push(notice);
  const onNotification = ({ channel, payload }) => notifications.push(`${channel} ${payload}`);
  await sweep(client);
  await client.query(`BEGIN; ${setup}`);
  client.on('notice', onNotice).on('notification', onNotification);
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
      () => notices.push([]),
    );
    return { outcomes, contents: await contents(client), notices, notifications };
  } finally {
    await client.query(commits ? 'COMMIT' : 'ROLLBACK');
    client.off('notice', onNotice).off('notification', onNotification);
  }
}

/** The library's side: a preview's prediction in a READ ONLY transaction, or an execution's observation. */
export async function throughLibrary(
  mode: 'predict' | 'observe',
  { client, cache, sequence, before }: Trial,
  onStep?: (at: number) => void,
): Promise<Played & { refusal?: Error }> {
  if (mode === 'observe') await sweep(client);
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
      onStep,
    );
    if (session.fatalError) throw session.fatalError;
    const changes = atOnce(netChanges(journal.writes, (table) => ({ ...table, unlisted: null })));
    const notifications = journal.notifications.map(({ channel, payload }) => `${channel} ${payload}`);
    return { refusal: run.findings.refusal, outcomes, contents: applied(changes, before), notifications };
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
      isNet: JSON.stringify(item.before) !== JSON.stringify(item.after),
      old: item.before && masked(JSON.stringify(item.before), table.name),
      new: item.after && masked(JSON.stringify(item.after), table.name),
    })),
  );
  for (const line of lines.filter(({ old }) => old)) {
    const at = line.isNet ? line.rows.indexOf(line.old) : -1;
    if (at < 0) line.rows.push(`not a change of a stored row: ${line.old}`);
    else line.rows.splice(at, 1);
  }
  for (const line of lines) if (line.new) line.rows.push(line.new);
  return Object.fromEntries(Object.entries(after).map(([table, rows]) => [table, rows.toSorted()]));
}
