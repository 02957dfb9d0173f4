import type { DatabaseError } from 'pg';
import { castForColumn } from '../predict/writes/new-row.js';
import type { Connection } from '../wire/connection.js';
import { sqlState } from '../wire/errors.js';
import { arrayOf } from '../wire/sql.js';
import type { ColumnValues } from './column-values.js';

export interface FaultyColumns {
  readonly columns: readonly ColumnValues[];
  /** False if the value was computed, so that these are only the columns of the type that it did not fit. */
  readonly certain: boolean;
}

/**
 * Finds the columns that a data error is about, which PostgreSQL does not say. Each column's values are converted on
 * their own, and a column is at fault if that raises the same error. The transaction must be usable, and stays so.
 */
export async function findFaultyColumns(
  connection: Connection,
  error: DatabaseError,
  candidates: readonly ColumnValues[],
): Promise<FaultyColumns> {
  const raisesIt = async (conversion: string, texts: readonly string[]): Promise<boolean> => {
    if (texts.length === 0) return false;
    connection.defer('SAVEPOINT plannable_conversion');
    try {
      await connection.query(`SELECT count(${conversion}) FROM unnest($1::text[]) AS v`, [arrayOf(texts)]);
      return false;
    } catch (raised) {
      if (sqlState(raised) === undefined) throw raised;
      return (raised as DatabaseError).message === error.message;
    } finally {
      connection.defer('ROLLBACK TO plannable_conversion');
      connection.defer('RELEASE plannable_conversion');
    }
  };

  const columns: ColumnValues[] = [];
  for (const candidate of candidates) {
    const { column, stored, operands, arrays } = candidate;
    const isFaulty =
      (await raisesIt(castForColumn(column, 'v'), stored)) ||
      (await raisesIt(`v::${column.baseType}`, operands)) ||
      (await raisesIt(`v::${column.baseType}[]`, arrays));
    if (isFaulty) columns.push(candidate);
  }
  if (columns.length > 0) return { columns, certain: true };

  const overflowed = ({ computed, column }: ColumnValues): boolean =>
    computed && error.message.includes(column.length ? column.type : column.baseType);
  const isOverflow = error.code === '22001' || error.code === '22003';
  return { columns: isOverflow ? candidates.filter(overflowed) : [], certain: false };
}
