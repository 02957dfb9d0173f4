import type { RowChange } from '../../../plan/capture.js';
import type { Row } from '../../../plan/table.js';
import type { Partition, Table } from '../../catalog/table.js';
import type { Prediction } from '../prediction.js';
import { SelectBuilder } from '../rewrite/select-builder.js';

/** The partition that holds each row. Undefined where there is none, as in an ordinary table. */
export async function partitionsOf(
  prediction: Prediction,
  table: Table,
  rows: readonly Row[],
): Promise<(Partition | undefined)[]> {
  const { partitions } = table;
  if (!partitions?.length) return [];
  const query = new SelectBuilder(prediction);
  const cases = partitions.map(({ bound }, at) => `WHEN ${bound} THEN ${at}`);
  const routed = await prediction.likely.inRows(rows, table.boundColumns);
  const result = await query.run(`SELECT CASE ${cases.join(' ')} END FROM ${query.rows(table, routed)} AS r`);
  return result.rows.map(([at]) => partitions[Number(at ?? NaN)]);
}

/** Those of these updates that take their row out of its partition. */
export async function leavingPartition<Change extends RowChange>(
  prediction: Prediction,
  table: Table,
  changes: readonly Change[],
): Promise<Set<Change>> {
  const updates = table.partitions ? changes.filter(({ before, after }) => before && after) : [];
  if (updates.length === 0) return new Set();
  const versions = updates.flatMap(({ before, after }) => [before!, after!]);
  const partitions = await partitionsOf(prediction, table, versions);
  return new Set(updates.filter((_update, at) => partitions[2 * at] !== partitions[2 * at + 1]));
}

export async function movesPartition(prediction: Prediction, table: Table, row: RowChange): Promise<boolean> {
  return (await leavingPartition(prediction, table, [row])).size > 0;
}
