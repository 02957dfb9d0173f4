import { isAtLeast } from '../../plan/isolation.js';
import { atOnce } from '../../plan/pacing.js';
import type { Row, ViewOf } from '../../plan/table.js';
import { digestOf, rerun, type Read } from '../reads/read-log.js';
import type { ExecutionInputs } from '../store/execution-inputs.js';
import type { Connection } from '../wire/connection.js';
import { sqlState } from '../wire/errors.js';
import { quote } from '../wire/sql.js';
import type { Dump, DumpedTable, Dumper } from './dump.js';

/** How many rows of a table are tried in looking for one that a read depends on. */
const ROWS_TRIED = 12;

/** For each type, SQL that gives a cell another value. `%` stands for the column. */
const OTHER_VALUES: readonly [type: RegExp, expression: string][] = [
  [/^boolean$/, 'NOT %'],
  [/^(smallint|integer|bigint|numeric|real|double)[^[]*$/, '% + 1'],
  [/^timestamp[^[]*$/, `% + interval '1 second'`],
  [/^(text|character)[^[]*$/, `CASE WHEN left(%, 1) = 'x' THEN 'y' ELSE 'x' END || substr(%, 2)`],
];

interface Edit {
  readonly text: string;
  readonly values: readonly (string | null)[];
  readonly description: string;
}

/**
 * Changes one row that a plan writes or has read, as a concurrent user might. Returns a description of the change, or
 * undefined if it found no such row.
 */
export async function tamper(
  dumper: Dumper,
  arranged: Dump,
  { capture, reads, isolation }: ExecutionInputs,
  viewOf: ViewOf,
  choice: number,
): Promise<string | undefined> {
  const tableNamed = (name: string): DumpedTable | undefined =>
    dumper.tables.find((table) => table.name === name);
  const editsOf = (table: DumpedTable, row: Row): Edit[] =>
    edits(table, row, (at) => !viewOf(table).columns[at]!.ignored);

  const changeWrittenRow = (connection: Connection, { table, items }: (typeof capture.changes)[number]) =>
    firstThatWorks(connection, editsOf(tableNamed(table.name)!, items[choice % items.length]!.before!));
  const changeReadRow = async (connection: Connection, read: Read): Promise<string | undefined> => {
    const [result] = await rerun(connection, [read]);
    const returned = new Set(result!.rows.flat());
    const likelihood = (row: Row): number => row.filter((cell) => returned.has(cell)).length;
    const candidates = read.tables.flatMap((name) => {
      const table = tableNamed(name);
      if (!table) return [];
      const rows = arranged.tables.get(table)!.toSorted((a, b) => likelihood(b) - likelihood(a));
      return rows.slice(0, ROWS_TRIED).flatMap((row) => editsOf(table, row));
    });
    return firstThatWorks(connection, candidates, read);
  };

  const targets = [
    ...capture.changes.filter(({ action }) => action !== 'insert'),
    ...reads.filter(({ digest }) => digest !== null && isAtLeast(isolation, 'serializable')),
  ];
  return dumper.withoutTriggers(async (connection) => {
    for (let tried = 0; tried < targets.length; tried++) {
      const target = targets[(choice + tried) % targets.length]!;
      const description = await ('items' in target
        ? changeWrittenRow(connection, target)
        : changeReadRow(connection, target));
      if (description) return description;
    }
    return undefined;
  });
}

/** The edits to try on a row, in order: an update of each ordinary column, and then a delete. */
function edits(table: DumpedTable, row: Row, isWatched: (position: number) => boolean): Edit[] {
  const key = table.key.length > 0 ? table.key : [...table.columns.keys()];
  const conditions = key.map((at, place) => {
    const { name, type } = table.columns[at]!;
    return `${quote(name)}::text IS NOT DISTINCT FROM $${place + 1}::${type}::text`;
  });
  const where = conditions.join(' AND ');
  const values = key.map((at) => row[at] ?? null);
  const name = `${table.name} (${values.join(', ')})`;
  const updates = table.columns.flatMap(({ name: column, stored, type }, at) => {
    const otherValue = OTHER_VALUES.find(([kind]) => kind.test(type))?.[1];
    if (!otherValue || !stored || row[at] === null || table.key.includes(at) || !isWatched(at)) return [];
    const text = `UPDATE ${table.sql} SET ${quote(column)} = ${otherValue.replaceAll('%', () => quote(column))} WHERE ${where}`;
    return [{ text, values, description: `${column} of ${name} was changed` }];
  });
  const deletion = {
    text: `DELETE FROM ${table.sql} WHERE ${where}`,
    values,
    description: `${name} was deleted`,
  };
  // Last columns first: they are the least likely to name the row's owner, and a new owner would lock the caller out.
  return [...updates.toReversed(), deletion];
}

/** Keeps the first edit that the database accepts, and that changes the result of `read` if there is one. */
async function firstThatWorks(
  connection: Connection,
  candidates: readonly Edit[],
  read?: Read,
): Promise<string | undefined> {
  for (const { text, values, description } of candidates) {
    connection.defer('SAVEPOINT tamper');
    try {
      const [{ rowCount }, [result]] = await Promise.all([
        connection.query(text, values),
        read ? rerun(connection, [read]) : [],
      ]);
      if (rowCount && (!read || atOnce(digestOf(result!, read.ignoredFields)) !== read.digest))
        return description;
    } catch (error) {
      if (sqlState(error) === undefined) throw error;
    }
    connection.defer('ROLLBACK TO tamper');
  }
  return undefined;
}
