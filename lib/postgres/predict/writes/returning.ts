import { unsupported } from '../../../plan/issue.js';
import { mapInSteps, paced } from '../../../plan/pacing.js';
import type { Row } from '../../../plan/table.js';
import { quote } from '../../wire/sql.js';
import { rowsAfter, type Change, type PredictedBatch } from '../prediction.js';
import { aliasWithId } from '../rewrite/rewriter.js';
import { ID } from '../rewrite/select-builder.js';
import { returnedText } from './new-row.js';
import type { DirectChanges, WriteStatement } from './write.js';

/** What `RETURNING` gives for the rows that were stored. Triggers and conflicts may have changed those proposed. */
export async function returnedRows(
  write: WriteStatement,
  proposed: DirectChanges,
  { rows }: PredictedBatch,
): Promise<readonly Row[]> {
  if (write.description.fields.length === 0 || rows.length === 0) return [];
  if (rows === proposed.batch.rows && !write.node.onConflictClause) return proposed.returned;
  if (write.returnsColumns)
    return paced(mapInSteps(rows, ({ before, after }) => write.returned((after ?? before)!, undefined)));
  if (write.call.statement.type === 'DeleteStmt') {
    const byId = new Map(proposed.batch.rows.map(({ id }, at) => [id, proposed.returned[at]!]));
    return rows.map(({ id }) => byId.get(id)!);
  }
  const texts = await (write.node.fromClause ? withJoinedRows(write, rows) : fromOwnRows(write, rows));
  return texts.map((text) => write.returned([], text));
}

async function fromOwnRows(write: WriteStatement, written: readonly Change[]): Promise<string[]> {
  const { table, target } = write;
  const rewriter = write.rewriter();
  const returning = write.returning(rewriter, 'xmax')!;
  const rows = rewriter.query.rows(table, rowsAfter(written));
  // `xmax = 0` is the usual way to ask an upsert whether it inserted.
  const updated = rewriter.query.array(written.map(({ before }) => (before ? '1' : '0')));
  const { rows: texts } = await write.select(
    rewriter,
    `SELECT ${returnedText(returning)} FROM ${aliasWithId(table, rows, '#written', target.alias)},
       LATERAL (SELECT (${updated})["#written".${ID} + 1]::xid AS xmax) AS "#system"`,
  );
  return texts.map(([text]) => text!);
}

/** Makes the update's join again, with each new row in place of the old one where `RETURNING` names the table. */
async function withJoinedRows(write: WriteStatement, written: readonly Change[]): Promise<string[]> {
  const { table, target, clauses } = write;
  const rewriter = write.rewriter();
  const { from, id } = rewriter.target(target, table);
  const rows = rewriter.query.rows(table, rowsAfter(written));
  const ids = rewriter.query.array(written.map((row) => row.id));
  const names = table.columns.map((_column, at) => `"#new${at}"`);
  const restored = table.columns.map(({ name }, at) => `${names[at]} AS ${quote(name)}`);
  const returning = `${write.returning(rewriter)} FROM (SELECT ${restored.join(', ')}) AS ${quote(target.alias)}`;
  const { rows: found } = await write.select(
    rewriter,
    `SELECT "#place", ${returnedText(returning)}
     FROM ${from}, ${rewriter.render(clauses.from)}, ${rows} AS "#written"("#place", ${names.join(', ')}),
       unnest(${ids}) WITH ORDINALITY AS "#ids"("#row", "#number")
     WHERE "#row" = ${id} AND "#number" = "#place" + 1 AND (${rewriter.render(clauses.where) || 'true'})`,
  );
  const byPlace = new Map(found.map(([place, text]) => [Number(place), text!]));
  if (byPlace.size < written.length)
    throw unsupported('RETURNING from a join that gives other rows each time');
  return written.map((_row, at) => byPlace.get(at)!);
}
