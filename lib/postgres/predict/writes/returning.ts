import { unsupported } from '../../../plan/issue.js';
import { actionOf } from '../../../plan/net-changes.js';
import { mapInSteps, paced } from '../../../plan/pacing.js';
import type { Row } from '../../../plan/table.js';
import type { Result } from '../../wire/pipeline.js';
import { quote } from '../../wire/sql.js';
import type { Change, PredictedBatch } from '../prediction.js';
import { resultRows } from '../rewrite/result-rows.js';
import { numbered, type Rewriter } from '../rewrite/rewriter.js';
import { ACTION, ID } from '../rewrite/select-builder.js';
import { returnedText } from './new-row.js';
import type { DirectChanges, WriteStatement } from './write.js';

const PLACE = `"#written".${ID}`;

/** What `RETURNING` gives for the rows that were stored. Triggers and conflicts may have changed those proposed. */
export async function returnedRows(
  write: WriteStatement,
  proposed: DirectChanges,
  { rows }: PredictedBatch,
): Promise<readonly Row[]> {
  if (write.description.fields.length === 0 || rows.length === 0) return [];
  const { returnsAtOnce, returnsColumns, node } = write;
  if (rows === proposed.batch.rows && (returnsAtOnce || (returnsColumns && !node.onConflictClause)))
    return proposed.returned;
  if (returnsColumns)
    return paced(mapInSteps(rows, ({ before, after }) => write.returned((after ?? before)!, undefined)));
  if (returnsAtOnce && write.call.statement.type === 'DeleteStmt') {
    const byId = new Map(proposed.batch.rows.map(({ id }, at) => [id, proposed.returned[at]!]));
    return rows.map(({ id }) => byId.get(id)!);
  }
  return write.joinedAliases.length > 0 ? withJoinedRows(write, rows) : fromOwnRows(write, rows);
}

/** What the `RETURNING` of a `MERGE` gives. `sources` has the source's row for each change that has one. */
export async function returnedByMerge(
  write: WriteStatement,
  changes: readonly Change[],
  { fields, byId }: Readonly<{ fields: Result['fields']; byId: ReadonlyMap<string, Row> }>,
): Promise<Row[]> {
  const rewriter = write.rewriter();
  const matched = changes.filter(({ id }) => byId.has(id));
  const written = [...matched, ...changes.filter(({ id }) => !byId.has(id))];
  const { from, output } = overWrittenRows(write, rewriter, written);
  const source = { fields, rows: matched.map(({ id }) => byId.get(id)!) };
  const joined = await resultRows(write.prediction.catalog, source, (cells) => rewriter.query.array(cells));
  const { rows } = await write.select(
    rewriter,
    `SELECT ${output} FROM ${from} LEFT JOIN ${joined.from} ON "#result"."#number" = ${PLACE} + 1
       LEFT JOIN LATERAL (SELECT ${joined.list}) AS ${quote(write.joinedAliases[0])} ON "#result"."#number" IS NOT NULL
     ORDER BY ${PLACE}`,
  );
  return rows.map(([text]) => write.returned([], text!));
}

async function fromOwnRows(write: WriteStatement, written: readonly Change[]): Promise<Row[]> {
  const rewriter = write.rewriter();
  const { from, output } = overWrittenRows(write, rewriter, written, 'xmax');
  // `xmax = 0` is the usual way to ask an upsert whether it inserted.
  const { rows } = await write.select(
    rewriter,
    `SELECT ${output} FROM ${from}, LATERAL (SELECT (${ACTION} <> 'INSERT')::int::text::xid AS xmax) AS "#system"
     ORDER BY ${PLACE}`,
  );
  return rows.map(([text]) => write.returned([], text!));
}

/** Makes the statement's join again, with each new row in place of the old one where `RETURNING` names the table. */
async function withJoinedRows(write: WriteStatement, written: readonly Change[]): Promise<Row[]> {
  const { clauses } = write;
  const rewriter = write.rewriter();
  const target = write.targetRows(rewriter);
  const { from, output } = overWrittenRows(write, rewriter, written);
  const { rows: found } = await write.select(
    rewriter,
    `SELECT ${PLACE}, ${output} FROM ${target.from}, ${rewriter.render(clauses.from)}, ${from}
     WHERE "#changes"."#row" = ${target.id} AND (${rewriter.render(clauses.where) || 'true'})`,
  );
  const byPlace = new Map(found.map(([place, text]) => [Number(place), text!]));
  if (byPlace.size < written.length)
    throw unsupported('RETURNING from a join that gives other rows each time');
  return written.map((_row, at) => write.returned([], byPlace.get(at)));
}

/** An item of `FROM` with a row for each change, and an expression for the text of what `RETURNING` makes of it. */
function overWrittenRows(
  write: WriteStatement,
  rewriter: Rewriter,
  written: readonly Change[],
  ...provided: string[]
): { from: string; output: string } {
  const { table, target, versions } = write;
  const { query } = rewriter;
  const item = (inner: string, rowOf: (change: Change) => Row | null): string =>
    numbered(
      table,
      query.rows(
        table,
        written.map((change) => rowOf(change)!),
      ),
      inner,
    );
  const ids = query.array(written.map(({ id }) => id));
  const actions = query.array(written.map((change) => actionOf(change).toUpperCase()));
  const from = `${item('#written', ({ before, after }) => after ?? before)}
    JOIN unnest(${ids}, ${actions}) WITH ORDINALITY AS "#changes"("#row", ${ACTION}, "#place") ON "#place" = ${PLACE} + 1`;
  const row = `${write.rowOf(rewriter, '#written')} AS ${quote(target.alias)}`;
  const output = returnedText(`${write.returning(rewriter, ...provided)} FROM ${row}`);
  if (versions.length === 0) return { from, output };

  // `old` and `new` are in a query around the list's own, so that a bare name means the table's column.
  const joins = versions.map(({ kind, alias }) => {
    const [inner, absentIn] = kind === 'old' ? ['#before', 'INSERT'] : ['#written', 'DELETE'];
    return `LEFT JOIN ${write.rowOf(rewriter, inner)} AS ${quote(alias)} ON ${ACTION} <> '${absentIn}'`;
  });
  return {
    from: `${from} JOIN ${item('#before', ({ before, after }) => before ?? after)} ON "#before".${ID} = ${PLACE}`,
    output: `(SELECT ${output} FROM (SELECT) AS "#one" ${joins.join(' ')})`,
  };
}
