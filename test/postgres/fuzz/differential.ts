import fc from 'fast-check';
import { migrationSql } from 'nestjs-plannable';
import type { ClientBase } from 'pg';
import { CatalogCache } from '../../../lib/postgres/catalog/catalog.js';
import { loadParser } from '../../../lib/postgres/syntax/statement.js';
import { forVersion, UPDATABLE_VIEWS } from './compound-statements.js';
import { firedIn } from './fired.js';
import { inOrderOfPostgres, withErrorsOfOtherRows } from './row-order.js';
import { contents, really, throughLibrary, type Played, type Trial } from './runners.js';
import { PRELUDE, schema, TABLES, VIEW } from './schemas.js';
import { sequence } from './statements.js';
import { EMPTY_LOGS, HELPERS, triggers } from './triggers.js';

const SEQUENCES_PER_SCHEMA = 20;

/** What triggers do, and which of several faults is met first, depends on the order of rows. So all sides scan in one. */
const IN_HEAP_ORDER =
  'SET enable_indexscan = off; SET enable_indexonlyscan = off; SET jit = off; SET synchronous_commit = off';

const DEFERRED = `SELECT string_agg(DISTINCT format('%s.%I', connamespace::regnamespace, conname), ', ') AS names FROM pg_constraint WHERE condeferred`;

export class Tally {
  sequences = 0;
  /** Sequences that left some row changed. */
  changing = 0;
  /** Sequences whose notifications were compared with those of a real commit. */
  notifying = 0;
  /** Sequences that agreed only once the library was given PostgreSQL's order of rows. */
  reordered = 0;
  /** Sequences in which several rows were at fault, and the prediction named another than PostgreSQL met first. */
  otherRowAtFault = 0;
  refused: Record<string, number> = {};
  errors: Record<string, number> = {};
  /** For each kind of trigger or step, the sequences that ran one and were compared. */
  fired: Record<string, number> = {};
}

/** Runs generated sequences for real, by prediction and by observation, and throws at the first disagreement. */
export async function fuzz(
  client: ClientBase,
  sequences: number,
  options: fc.Parameters<unknown>,
): Promise<Tally> {
  await loadParser();
  await client.query(
    `DROP SCHEMA IF EXISTS plannable CASCADE; ${migrationSql()} ${IN_HEAP_ORDER}; LISTEN fuzz`,
  );
  const tally = new Tally();
  const batch = fc.array(sequence, { minLength: SEQUENCES_PER_SCHEMA, maxLength: SEQUENCES_PER_SCHEMA });
  await fc.assert(
    fc.asyncProperty(schema, triggers, batch, ({ tables, extras }, definitions, list) =>
      tryOnSchema(client, tables, [...extras, ...definitions], list, tally),
    ),
    { ...options, numRuns: Math.ceil(sequences / SEQUENCES_PER_SCHEMA), endOnFailure: true },
  );
  return tally;
}

export async function tryOnSchema(
  client: ClientBase,
  tables: string[],
  extras: string[],
  list: string[][][],
  tally: Tally,
): Promise<void> {
  const setup = [...tables, ...(await build(client, tables, extras))];
  const cache = new CatalogCache(
    Number((await client.query('SHOW server_version_num')).rows[0].server_version_num),
  );
  const deferred = (await client.query(DEFERRED)).rows[0].names;
  let before = await contents(client);
  for (const transactions of list) {
    const trial = {
      client,
      cache,
      sequence: forVersion(transactions, cache.serverVersion),
      before,
      deferred,
    };
    const { fault, hasCommitted } = await compare(trial, tally);
    if (fault) throw new Error([fault, 'On this schema:', ...setup.map(asLine)].join('\n'));
    if (!hasCommitted) continue;
    setup.push(...transactions.flatMap((statements) => ['BEGIN', ...statements, 'COMMIT']), EMPTY_LOGS);
    await client.query(EMPTY_LOGS);
    await compact(client);
    before = await contents(client);
  }
}

async function build(client: ClientBase, tables: string[], extras: string[]): Promise<string[]> {
  await client.query([PRELUDE, ...tables, VIEW, UPDATABLE_VIEWS, HELPERS].join(';'));
  const accepted = [];
  for (const text of extras)
    await client.query(text).then(
      () => accepted.push(text),
      () => undefined,
    );
  await compact(client);
  return accepted;
}

/** Rejected and replaced rows leave gaps that later rows would fill, out of order. */
async function compact(client: ClientBase): Promise<void> {
  await client.query(`VACUUM FULL ${TABLES.join(', ')}`);
}

/** Plays one sequence on every side. One that notifies is then committed, to hear what PostgreSQL sends. */
async function compare(trial: Trial, tally: Tally): Promise<{ fault?: string; hasCommitted?: boolean }> {
  const add = (counts, key) => (counts[key] = (counts[key] ?? 0) + 1);
  const expected = await really(trial);
  let predicted = await throughLibrary('predict', trial);
  tally.sequences++;
  if (JSON.stringify(expected.contents) !== JSON.stringify(trial.before)) tally.changing++;
  for (const { code } of expected.outcomes) if (code) add(tally.errors, code);

  const inOrder = (mode: 'predict' | 'observe') =>
    inOrderOfPostgres(trial, (onStep) => throughLibrary(mode, trial, onStep));
  const isReordered = !predicted.refusal && difference(expected, predicted) !== undefined;
  if (isReordered) predicted = await inOrder('predict');
  if (predicted.refusal) {
    add(tally.refused, predicted.refusal.message.replaceAll(/\S*([tTfAz] ?\d|low\d|high\d)\S*/g, '_'));
    return {};
  }
  if (difference(expected, predicted)) {
    const fault = difference(await withErrorsOfOtherRows(trial, expected, predicted), predicted);
    if (fault) return { fault: `The prediction disagrees with PostgreSQL.\n${fault}` };
    tally.otherRowAtFault++;
  } else if (isReordered) tally.reordered++;

  // An execution that expected another order of rows may refuse. It may never report what did not happen.
  let observed = await throughLibrary('observe', trial);
  if (observed.refusal) observed = await inOrder('observe');
  const fault = difference(expected, observed);
  if (fault)
    return { fault: `The observation disagrees with PostgreSQL. ${observed.refusal ?? ''}\n${fault}` };

  const fired = firedIn(expected, trial.before);
  for (const kind of fired) add(tally.fired, kind);
  if (!fired.has('NOTIFY') && predicted.notifications.length + observed.notifications.length === 0) return {};
  const ordered = [await inOrder('predict'), await inOrder('observe')];
  const sent = await really(trial, { commits: true });
  if (sent.notifications.length > 0) tally.notifying++;
  // A transaction sends equal notifications once.
  const [real, ...ours] = [sent, ...ordered].map(({ notifications }) =>
    [...new Set(notifications)].toSorted().join(),
  );
  const wrong = ours.find((heard) => heard !== real);
  if (wrong === undefined) return { hasCommitted: true };
  return { fault: `The notifications disagree with PostgreSQL.\n${report(expected.outcomes, real, wrong)}` };
}

function difference(expected: Played, actual: Played): string | undefined {
  const { outcomes } = expected;
  const differs = (a: unknown, b: unknown) => JSON.stringify(a) !== JSON.stringify(b);
  const at = outcomes.findIndex((outcome, index) => differs(outcome, actual.outcomes[index]));
  if (at >= 0) return report(outcomes.slice(0, at + 1), outcomes[at], actual.outcomes[at]);
  const tables = Object.keys(expected.contents).filter((table) =>
    differs(expected.contents[table], actual.contents[table]),
  );
  const rowsIn = (side: Played) =>
    tables.map((table) => `${table}: ${side.contents[table].join(' ')}`).join('; ');
  return tables.length > 0 ? report(outcomes, rowsIn(expected), rowsIn(actual)) : undefined;
}

function report(outcomes: Played['outcomes'], real: unknown, ours: unknown): string {
  const steps = outcomes.map(({ statement }) => asLine(statement ?? '-- commit'));
  const shown = (value: unknown) => (typeof value === 'string' ? value : JSON.stringify(value));
  return [...steps, `PostgreSQL: ${shown(real)}`, `Library:    ${shown(ours)}`].join('\n');
}

function asLine(text: string): string {
  return `${text.trim().replaceAll(/\s+/g, ' ')};`;
}
