import type { Row } from '../../plan/table.js';
import { columnList, inUtc } from '../catalog/table.js';
import { unsupported } from '../errors.js';
import { wholeOf } from '../partitions.js';
import { parseRows } from '../sql.js';
import { callsAny } from '../volatility.js';
import { returnedText } from './new-row.js';
import type { Change } from './prediction.js';
import { setClauseOf } from './set-clause.js';
import type { Outcome, WriteStatement } from './write.js';

/** The rows that an `UPDATE` or a `DELETE` takes, and what it makes of them. */
export async function predictModify(write: WriteStatement): Promise<Outcome> {
  const { table, target, clauses } = write;
  const set = clauses.set.length > 0 ? await setClauseOf(write) : undefined;
  const rewriter = write.rewriter();
  const { from, id } = rewriter.target(target, table);
  const returning = write.returning(rewriter);
  const outcome = set ? set.newRow(rewriter, returning) : returning ? returnedText(returning) : `''`;
  const [others, where] = [rewriter.render(clauses.from), rewriter.render(clauses.where)];
  const selection = `${columnList(table, target.alias)} FROM ${from}${others && `, ${others}`} ${where && `WHERE ${where}`}`;
  const result = await write.select(rewriter, `SELECT ${id}, ${outcome}, ${selection}`);
  const oldRows = result.rows.map((row) => row.slice(2));
  if (!rewriter.sawPending && isRepeatableChoice(write)) {
    const sql = rewriter.query.toSql(`${rewriter.render(clauses.with)} SELECT ${selection}`);
    const found = { ...result, fields: result.fields.slice(2), rows: oldRows };
    write.prediction.selections.push({ sql, table, result: found, incidentalFields: [] });
  }

  const whole = wholeOf(write.prediction.catalog, table);
  const taken = new Map<string, Change & { returned: Row }>();
  for (const [at, [rowId, text]] of result.rows.entries()) {
    const { row: after, returned } = set
      ? write.read(text!)
      : { row: null, returned: write.returned(parseRows(text!)[0]) };
    const change = {
      id: rowId!,
      before: inUtc(table, oldRows[at]!),
      after,
      rewritten: write.prediction.overlay.get(whole, rowId!) !== undefined,
      unknown: set?.unknown,
      returned,
    };
    const first = taken.get(change.id);
    if (!first) taken.set(change.id, change);
    else if (!isSameOutcome(first, change)) {
      throw unsupported(
        `A join that matches one row of ${table.name} with several different rows`,
        'PostgreSQL would pick one at will. Make the join unique.',
      );
    }
  }
  const rows = [...taken.values()];
  return {
    batch: { table, cause: { type: 'direct' }, rows, updated: set?.updated, sources: set?.sources },
    returned: rows.map(({ returned }) => returned),
  };
}

function isSameOutcome(a: Change & { returned: Row }, b: Change & { returned: Row }): boolean {
  const sameRow = a.after?.every((cell, at) => cell === b.after![at] || a.unknown?.includes(at)) ?? true;
  return sameRow && (a.unknown?.length ? true : a.returned.every((cell, at) => cell === b.returned[at]));
}

function isRepeatableChoice({ prediction, call }: WriteStatement): boolean {
  return !callsAny(prediction.catalog, call.parts, 'random', 'user volatile', 'nextval');
}
