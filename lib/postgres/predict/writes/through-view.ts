import { unsupported } from '../../../plan/issue.js';
import type { Row } from '../../../plan/table.js';
import { PartitionMapping } from '../../catalog/partitions.js';
import type { UpdatableView } from '../../catalog/updatable-view.js';
import { databaseError } from '../../wire/errors.js';
import { quote } from '../../wire/sql.js';
import { checkRows } from '../constraints/row-constraints.js';
import { rowsAfter, type PredictedBatch, type Prediction } from '../prediction.js';
import { numbered, restoredRow, type Rewriter } from '../rewrite/rewriter.js';
import { ID } from '../rewrite/select-builder.js';
import type { WriteStatement } from './write.js';

/**
 * A subquery of what a view shows for one row of its table, which the subquery `row` gives. It is empty if the row
 * fails the `WHERE` of a view that `filters` picks.
 */
export function shownRow(
  rewriter: Rewriter,
  view: UpdatableView,
  row: string,
  filters: (view: UpdatableView) => boolean,
): string {
  const { query, source, inner, columns } = view;
  const { tokens } = query;
  const name = tokens.at(source.range.location);
  const order = tokens.find([name, tokens.all[1]], 'order');
  const where = tokens.find([name, order], 'where');
  const alias = source.range.alias ? tokens.render([tokens.afterName(name), where]) : quote(source.alias);
  const below = inner ? shownRow(rewriter, inner, row, filters) : row;
  const list = rewriter.renderView(query, [0, tokens.back(name - 1, 'from')]);
  const condition = filters(view) ? rewriter.renderView(query, [where, order]) : '';
  const names = columns.map((column) => quote(column.name)).join(', ');
  return `(SELECT * FROM (${list} FROM ${below} AS ${alias} ${condition}) AS "#view"(${names}))`;
}

/** Raises what `WITH CHECK OPTION` would. A row meets it after its constraints, and before those of the next row. */
export async function checkOptions(
  prediction: Prediction,
  write: WriteStatement,
  batch: PredictedBatch,
): Promise<void> {
  const { table, view } = write;
  const checked = view ? checkedViews(view, false) : [];
  if (checked.length === 0 || !batch.rows[0]?.after || !prediction.checksConstraints) return;
  const rewriter = write.rewriter({ withoutParameters: true });
  const cases = checked.map((level, at) => {
    const shown = shownRow(rewriter, level, restoredRow(table, '#new'), (other) => other === level);
    return `WHEN NOT EXISTS ${shown} THEN ${at}`;
  });
  const rows = numbered(table, rewriter.query.rows(table, rowsAfter(batch.rows)), '#new');
  const { rows: failures } = await rewriter.query.run(
    `SELECT * FROM (SELECT ${ID}, CASE ${cases.join(' ')} END AS failed FROM ${rows}) AS results
     WHERE failed IS NOT NULL LIMIT 1`,
  );
  if (!failures[0]) return;
  const [at, failed] = failures[0].map(Number);
  const reached = { ...batch, rows: batch.rows.slice(0, at! + 1) };
  await checkRows(prediction, {
    ...reached,
    ...new PartitionMapping(prediction.catalog, table).batch(reached),
  });
  throw databaseError('44000', `new row violates check option for view "${checked[failed!]!.name}"`);
}

/** Up to PostgreSQL 18, `DO UPDATE` changes a row that the view hides. Later versions reject that. */
export async function refuseHiddenConflicts(write: WriteStatement, existing: readonly Row[]): Promise<void> {
  const { table, view, prediction } = write;
  if (!view || prediction.catalog.cache.serverVersion < 190_000) return;
  const rewriter = write.rewriter({ withoutParameters: true });
  const rows = numbered(table, rewriter.query.rows(table, existing), '#old');
  const shown = shownRow(rewriter, view, restoredRow(table, '#old'), () => true);
  const { rowCount } = await rewriter.query.run(`SELECT FROM ${rows} WHERE NOT EXISTS ${shown} LIMIT 1`);
  if (rowCount === 0) return;
  throw unsupported(
    `An upsert that conflicts with a row which the view ${view.name} hides`,
    'Write to the table behind it.',
  );
}

/** The views whose conditions a new row must meet, innermost first. */
function checkedViews(view: UpdatableView, isCascaded: boolean): UpdatableView[] {
  const below = view.inner ? checkedViews(view.inner, isCascaded || view.checkOption === 'cascaded') : [];
  return isCascaded || view.checkOption ? [...below, view] : below;
}
