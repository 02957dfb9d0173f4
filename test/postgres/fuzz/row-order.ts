import type { Row } from '../../../lib/plan/table.js';
import { WriteStatement } from '../../../lib/postgres/predict/writes/write.js';
import { parseRows } from '../../../lib/postgres/wire/sql.js';
import { really, type Played, type Trial } from './runners.js';
import { TABLES } from './schemas.js';
import { ROWS } from './statements.js';

// The order in which an update or a delete takes its rows is up to PostgreSQL's query plan, and a preview follows that
// of its own SELECT. Here are the two ways of showing that a difference comes from that alone.

const LARGEST_ID = 30;

/** Its name sorts first, so it sees each row before any other trigger does. */
const TRACER = `
  CREATE FUNCTION trace() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    RAISE NOTICE 'taken' USING DETAIL = OLD::text;
    RETURN coalesce(NEW, OLD);
  END $$;
  ${TABLES.map((table) => `CREATE TRIGGER "!" BEFORE UPDATE OR DELETE ON ${table} FOR EACH ROW EXECUTE FUNCTION trace()`).join(';')}`;

/** Runs the library with the rows that it finds for each write put in the order in which PostgreSQL took them. */
export async function inOrderOfPostgres<T>(
  trial: Trial,
  run: (onStep: (at: number) => void) => Promise<T>,
): Promise<T> {
  const { notices } = await really(trial, { setup: TRACER });
  let taken: string[] = [];
  const sorted = <Item>(items: readonly Item[], rowOf: (item: Item) => Row): Item[] => {
    const place = (item: Item) => taken.indexOf(keyOf(rowOf(item))) + 1 || taken.length + 1;
    return items.toSorted((a, b) => place(a) - place(b));
  };
  const restores = [
    changeResult(WriteStatement.prototype, 'select', (result, { call, table }) =>
      call.statement.type === 'InsertStmt'
        ? result
        : { ...result, rows: sorted<Row>(result.rows, (row) => row.slice(0, table.columns.length)) },
    ),
  ];
  try {
    return await run((at) => {
      taken = notices[at]
        .filter(({ message }) => message === 'taken')
        .map(({ detail }) => keyOf(parseRows(detail)[0]));
    });
  } finally {
    for (const restore of restores) restore();
  }
}

/** The columns that every table has. A later one may hold the time, which differs from run to run. */
function keyOf(row: Row): string {
  return JSON.stringify(row.slice(0, 7));
}

function changeResult(prototype, method: string, change: (result, self) => unknown): () => void {
  const original = prototype[method];
  prototype[method] = async function (...args) {
    return change(await original.apply(this, args), this);
  };
  return () => void (prototype[method] = original);
}

/**
 * When several rows of an update or a delete are at fault, any of them may fail it, or fail the commit that checks
 * them. Another error is accepted only if PostgreSQL raises exactly that for one of those rows alone.
 */
export async function withErrorsOfOtherRows(trial: Trial, expected: Played, actual: Played): Promise<Played> {
  const outcomes = [...expected.outcomes];
  const narrowed = (only: number, id: number) => {
    let place = 0;
    return trial.sequence.map((transaction) => {
      const texts = transaction.map((text) =>
        place++ === only ? text.replace(ROWS, `x.id = ${id} AND`) : text,
      );
      place++;
      return texts;
    });
  };
  for (const [at, outcome] of expected.outcomes.entries()) {
    if (!outcome.code || !actual.outcomes[at].code) continue;
    const isPredicted = (other) =>
      JSON.stringify({ ...other, statement: outcome.statement }) === JSON.stringify(actual.outcomes[at]);
    const first = outcome.statement ? at : outcomes.slice(0, at).findLastIndex((it) => !it.statement) + 1;
    for (let place = first; place <= at; place++) {
      if (!outcomes[place].statement?.includes(ROWS)) continue;
      for (let id = 0; id <= LARGEST_ID && !isPredicted(outcomes[at]); id++) {
        const alone = await really({ ...trial, sequence: narrowed(place, id) });
        if (isPredicted(alone.outcomes[at])) outcomes[at] = actual.outcomes[at];
      }
    }
  }
  return { ...expected, outcomes };
}
