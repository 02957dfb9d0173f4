import fc from 'fast-check';
import { migrationSql } from 'nestjs-plannable';
import type { ClientBase } from 'pg';
import { CatalogCache } from '../../../lib/postgres/catalog/catalog.js';
import { loadParser } from '../../../lib/postgres/syntax/statement.js';
import { PRELUDE, schema, TABLES, VIEW } from './schemas.js';
import { contents, really, throughLibrary } from './runners.js';
import { ROWS, sequence } from './statements.js';

const SEQUENCES_PER_SCHEMA = 20;
const LARGEST_ID = 30;

/** Which of several faults a statement meets first depends on the order of its rows, so all sides scan in one order. */
const IN_HEAP_ORDER =
  'SET enable_indexscan = off; SET enable_indexonlyscan = off; SET jit = off; SET synchronous_commit = off';

const DEFERRED = `SELECT string_agg(DISTINCT format('%s.%I', connamespace::regnamespace, conname), ', ') AS names FROM pg_constraint WHERE condeferred`;

export interface Tally {
  sequences: number;
  /** Sequences that left some row changed. */
  changing: number;
  /** Sequences in which several rows were at fault, and the prediction named another than PostgreSQL met first. */
  reordered: number;
  refused: Record<string, number>;
  errors: Record<string, number>;
}

/** Runs generated sequences for real, by prediction and by observation, and throws at the first disagreement. */
export async function fuzz(
  client: ClientBase,
  sequences: number,
  options: fc.Parameters<unknown>,
): Promise<Tally> {
  await loadParser();
  await client.query(`DROP SCHEMA IF EXISTS plannable CASCADE; ${migrationSql()} ${IN_HEAP_ORDER}`);
  const cache = new CatalogCache(
    Number((await client.query('SHOW server_version_num')).rows[0].server_version_num),
  );
  const tally: Tally = { sequences: 0, changing: 0, reordered: 0, refused: {}, errors: {} };
  const batch = fc.array(sequence, { minLength: SEQUENCES_PER_SCHEMA, maxLength: SEQUENCES_PER_SCHEMA });

  await fc.assert(
    fc.asyncProperty(schema, batch, async ({ tables, extras }, list) => {
      const accepted = await build(client, tables, extras);
      const [before, deferred] = [await contents(client), (await client.query(DEFERRED)).rows[0].names];
      cache.clear();

      for (const statements of list) {
        const expected = await really(client, statements, deferred);
        const predicted = await throughLibrary('predict', client, cache, statements, before);
        count(tally, expected, before, predicted.refusal);
        if (predicted.refusal) continue;
        const report = async (side: string, actual) => {
          const outcomes = await allowingRowOrder(
            client,
            statements,
            deferred,
            expected.outcomes,
            actual.outcomes,
          );
          if (side === 'prediction' && outcomes.some((outcome, at) => outcome !== expected.outcomes[at]))
            tally.reordered++;
          disagreement(side, [...tables, ...accepted], { ...expected, outcomes }, actual);
        };
        await report('prediction', predicted.result);
        const observed = await throughLibrary('observe', client, cache, statements, before);
        await report(
          `observation${observed.refusal ? ` (${observed.refusal.message})` : ''}`,
          observed.result,
        );
      }
    }),
    { ...options, numRuns: Math.ceil(sequences / SEQUENCES_PER_SCHEMA), endOnFailure: true },
  );
  return tally;
}

async function build(client: ClientBase, tables: string[], extras: string[]): Promise<string[]> {
  await client.query([PRELUDE, ...tables, VIEW].join(';'));
  const accepted = [];
  for (const text of extras)
    await client.query(text).then(
      () => accepted.push(text),
      () => undefined,
    );
  // Rejected rows leave gaps that later rows would fill, out of order.
  await client.query(`VACUUM FULL ${TABLES.join(', ')}`);
  return accepted;
}

/**
 * When several rows of an update or a delete are at fault, which one fails it, or fails the commit that
 * checks them, depends on PostgreSQL's query plan. Another error is accepted only if PostgreSQL raises exactly
 * that for one of those rows alone.
 */
async function allowingRowOrder(client: ClientBase, statements: string[][], deferred, expected, actual) {
  const outcomes = [...expected];
  const narrowed = (only: number, id: number) => {
    let place = 0;
    return statements.map((transaction) => {
      const texts = transaction.map((text) =>
        place++ === only ? text.replace(ROWS, `x.id = ${id} AND`) : text,
      );
      place++;
      return texts;
    });
  };
  for (const [at, outcome] of expected.entries()) {
    if (!outcome.code || !actual[at].code) continue;
    const isPredicted = (other) =>
      JSON.stringify({ ...other, statement: outcome.statement }) === JSON.stringify(actual[at]);
    const first = outcome.statement ? at : expected.slice(0, at).findLastIndex((it) => !it.statement) + 1;
    for (let place = first; place <= at; place++) {
      if (!expected[place].statement?.includes(ROWS)) continue;
      for (let id = 0; id <= LARGEST_ID && !isPredicted(outcomes[at]); id++) {
        const alone = await really(client, narrowed(place, id), deferred);
        if (isPredicted(alone.outcomes[at])) outcomes[at] = actual[at];
      }
    }
  }
  return outcomes;
}

function count(tally: Tally, { outcomes, contents: after }, before, refusal): void {
  const add = (counts, key) => (counts[key] = (counts[key] ?? 0) + 1);
  tally.sequences++;
  if (JSON.stringify(after) !== JSON.stringify(before)) tally.changing++;
  if (refusal) add(tally.refused, refusal.message.replaceAll(/\S*([tT] ?\d|low\d|high\d)\S*/g, '_'));
  for (const { code } of outcomes) if (code) add(tally.errors, code);
}

function disagreement(side: string, setup: string[], expected, actual): void {
  const at = expected.outcomes.findIndex(
    (outcome, index) => JSON.stringify(outcome) !== JSON.stringify(actual.outcomes[index]),
  );
  if (at < 0 && JSON.stringify(expected.contents) === JSON.stringify(actual.contents)) return;
  const steps = expected.outcomes
    .slice(0, at < 0 ? undefined : at + 1)
    .map((outcome) => outcome.statement ?? '-- commit');
  const [real, ours] = [expected, actual].map((result) =>
    JSON.stringify(at < 0 ? result.contents : result.outcomes[at]),
  );
  const lines = [...setup, '-- then', ...steps].map((line) => `${line.replaceAll(/\s+/g, ' ')};`);
  throw new Error(
    [`The ${side} disagrees with PostgreSQL.`, ...lines, `PostgreSQL: ${real}`, `Library:    ${ours}`].join(
      '\n',
    ),
  );
}
