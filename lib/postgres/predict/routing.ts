import type { RowChange } from '../../plan/capture.js';
import type { Row } from '../../plan/table.js';
import type { Partition, Table } from '../catalog/table.js';
import type { Prediction } from './prediction.js';
import { Query } from './query.js';

/** The partition that holds each row. Undefined where there is none, as in an ordinary table. */
export async function partitionsOf(
  prediction: Prediction,
  table: Table,
  rows: readonly Row[],
): Promise<(Partition | undefined)[]> {
  const { partitions } = table;
  if (!partitions?.length) return [];
  const query = new Query(prediction);
  const cases = partitions.map(({ bound }, at) => `WHEN ${bound} THEN ${at}`);
  const result = await query.run(`SELECT CASE ${cases.join(' ')} END FROM ${query.rows(table, rows)} AS r`);
  return result.rows.map(([at]) => partitions[Number(at ?? NaN)]);
}

export async function movesPartition(
  prediction: Prediction,
  table: Table,
  { before, after }: RowChange,
): Promise<boolean> {
  const [from, to] = before && after ? await partitionsOf(prediction, table, [before, after]) : [];
  return from !== to;
}
