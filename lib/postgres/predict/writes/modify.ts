import { unsupported } from '../../../plan/issue.js';
import { mapInSteps, paced } from '../../../plan/pacing.js';
import type { Cell, Row } from '../../../plan/table.js';
import { partitionRootOf } from '../../catalog/partitions.js';
import { inUtc } from '../../catalog/table.js';
import { callsAny } from '../../catalog/volatility.js';
import type { Change } from '../prediction.js';
import { withDerivedCells } from '../sequences/derived-rows.js';
import { returnedText } from './new-row.js';
import { setClauseOf } from './set-clause.js';
import type { DirectChanges, WriteStatement } from './write.js';

type MatchedRow = Change & Readonly<{ returned: Row }>;

/** The rows that an `UPDATE` or a `DELETE` matches, each with its new version. */
export function predictModify(write: WriteStatement, keepsRepeats: boolean): Promise<DirectChanges> {
  return withDerivedCells(write, () => matchRows(write, keepsRepeats));
}

async function matchRows(write: WriteStatement, keepsRepeats: boolean): Promise<DirectChanges> {
  const { table, clauses, prediction } = write;
  const set = clauses.set.length > 0 ? await setClauseOf(write) : undefined;
  const rewriter = write.rewriter();
  const { from, id } = write.targetRows(rewriter);
  const returning = write.returnsAtOnce ? write.returning(rewriter) : undefined;
  const evaluation = set?.evaluate(rewriter, returning);
  const outputs = evaluation?.outputs ?? (returning ? [returnedText(returning)] : []);
  const [others, where] = [rewriter.render(clauses.from), rewriter.render(clauses.where)];
  const columns = write.targetColumns.join(', ');
  const source = `FROM ${from}${others && `, ${others}`} ${where && `WHERE ${where}`}`;
  const result = await write.select(rewriter, `SELECT ${[columns, id, ...outputs].join(', ')} ${source}`);

  const width = table.columns.length;
  // Each row is cut in two where it is, since a copy of a wide table's cells is much of a large plan's garbage.
  const oldRows = result.rows as Cell[][];
  const computed = await paced(mapInSteps(oldRows, (row) => row.splice(width)));
  const varies = callsAny(prediction.catalog, write.call.parts, 'random', 'user volatile', 'nextval');
  if (!rewriter.sawPending && !varies) {
    const sql = rewriter.query.toSql(`${rewriter.render(clauses.with)} SELECT ${columns} ${source}`);
    const taken = { ...result, fields: result.fields.slice(0, width) };
    prediction.takenRows.push({ sql, table, result: taken, incidentalFields: [] });
  }

  const whole = partitionRootOf(prediction.catalog, table);
  const unknown = set?.unknownIn(prediction);
  const matches = await paced(
    mapInSteps(computed, (row, at): MatchedRow => {
      const [before, rowId] = [oldRows[at]!, row[0]!];
      const { after, returned } = evaluation
        ? evaluation.read(before, row, 1)
        : { after: null, returned: row[1] ?? undefined };
      return {
        id: rowId,
        before: inUtc(table, before),
        after: after && inUtc(table, after),
        wasPending: rewriter.sawPending && prediction.overlay.get(whole, rowId) !== undefined,
        unknown,
        returned: write.returned(after ?? before, returned),
      };
    }),
  );
  const rows = others && !keepsRepeats ? distinct(matches, table.name) : matches;
  return {
    batch: { table, cause: prediction.origin.cause, rows, updated: set?.updated, sources: set?.sources },
    returned: rows.map(({ returned }) => returned),
  };
}

/** A join can match a row several times, and PostgreSQL then takes any one match. */
function distinct(matches: readonly MatchedRow[], table: string): MatchedRow[] {
  const taken = new Map<string, MatchedRow>();
  for (const match of matches) {
    const first = taken.get(match.id);
    if (!first) taken.set(match.id, match);
    else if (!isSameOutcome(first, match)) {
      throw unsupported(
        `A join that matches one row of ${table} with several different rows`,
        'PostgreSQL would pick one at will. Make the join unique.',
      );
    }
  }
  return [...taken.values()];
}

function isSameOutcome(a: MatchedRow, b: MatchedRow): boolean {
  const sameRow = a.after?.every((cell, at) => cell === b.after![at] || a.unknown?.includes(at)) ?? true;
  return sameRow && (a.unknown?.length ? true : a.returned.every((cell, at) => cell === b.returned[at]));
}
