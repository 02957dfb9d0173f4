import { unsupported } from '../../plan/issue.js';
import { describe, type Description } from '../catalog/describe.js';
import type { Table } from '../catalog/table.js';
import { callsAny } from '../catalog/volatility.js';
import type { CheckedStatement, ReadResult, Run, WriteResult } from '../session/run.js';
import { actionsOf, targetOf } from '../syntax/clauses.js';
import { followConsequences } from './cascades/consequences.js';
import type { PredictedBatch, Prediction } from './prediction.js';
import { mustFollow } from './rewrite/followed-calls.js';
import { rewriterFor } from './rewrite/rewriter.js';
import { StatementTriggers } from './triggers/statement-triggers.js';
import { readCopiedRows } from './writes/copied-rows.js';
import { updatedColumns } from './writes/hidden-writes.js';
import { predictInsert } from './writes/insert.js';
import { predictModify } from './writes/modify.js';
import { returnedRows } from './writes/returning.js';
import { storeRows, type ConflictResolver } from './writes/store-rows.js';
import { resolveConflicts } from './writes/upsert.js';
import { WriteStatement } from './writes/write.js';

/** What a write returns, with the rows that it stored in its own table. */
export type PredictedWrite = WriteResult & Readonly<{ stored: PredictedBatch }>;

/** Runs a query as it would be answered after the run's writes so far. */
export async function predictRead(prediction: Prediction, call: CheckedStatement): Promise<ReadResult> {
  if (!needsRewriting(prediction, call)) return prediction.connection.query(call.statement.text, call.values);
  const description = await describeOnce(prediction, call);
  const rewriter = rewriterFor(prediction, call, description);
  const result = await rewriter.query.run(rewriter.render(), Infinity);
  return { ...result, fields: description.fields, sawPending: rewriter.sawPending };
}

/** Adds a write to the overlay, with all that it sets off, in PostgreSQL's order. */
export async function predictWrite(prediction: Prediction, call: CheckedStatement): Promise<PredictedWrite> {
  const { statement } = call;
  const description = await describeOnce(prediction, call, targetOf(statement).name);
  const write = new WriteStatement(prediction, writtenTable(prediction, call), call, description);
  const actions = actionsOf(statement);

  const proposed = await (statement.type === 'InsertStmt' ? predictInsert(write) : predictModify(write));
  const copied = prediction.checksConstraints ? await readCopiedRows(write) : undefined;
  const updated = updatedColumns(write.table, statement);
  await new StatementTriggers().begin(prediction, { table: write.table, actions, updated });
  const resolver: ConflictResolver | undefined =
    write.node.onConflictClause && ((inner, batch) => resolveConflicts(inner, write, batch));
  const stored = await storeRows(prediction, proposed.batch, { actions, snapshot: write.snapshot }, resolver);
  const rows = await returnedRows(write, proposed, stored.named);
  await followConsequences(prediction, [stored]);

  const command = statement.type.slice(0, -'Stmt'.length).toUpperCase();
  return {
    command,
    rowCount: stored.batch.rows.length,
    fields: description.fields,
    rows,
    copied,
    stored: stored.batch,
  };
}

export function writtenTable({ catalog }: Run, { statement }: CheckedStatement): Table {
  const { name } = targetOf(statement);
  const table = catalog.relation(name)?.table;
  if (!table) throw unsupported(`A write to ${name}, which is not a table,`, 'Write to the table behind it.');
  return table;
}

function needsRewriting(prediction: Prediction, { parts }: CheckedStatement): boolean {
  const { catalog, overlay } = prediction;
  const isChanged = ({ name }: { name: string }): boolean => {
    const table = catalog.relation(name)?.table;
    return table !== undefined && overlay.changedThrough(table) !== undefined;
  };
  return (
    parts.some(
      ({ references: { locksRows, relations, calls } }) =>
        locksRows || relations.some(isChanged) || calls.some((call) => mustFollow(prediction, call)),
    ) ||
    callsAny(catalog, parts, 'nextval', 'lock', 'try lock') ||
    (!overlay.isEmpty && callsAny(catalog, parts, 'user stable'))
  );
}

async function describeOnce(
  { catalog, connection }: Prediction,
  { statement, values, parts }: CheckedStatement,
  ...others: string[]
): Promise<Description> {
  const stamp = catalog.stampOf(parts, ...others);
  const known = catalog.cache.descriptions.get(statement);
  if (known?.stamp === stamp && known.description.parameterTypes.length === values.length)
    return known.description;
  const description = await describe(connection, statement, values);
  catalog.cache.descriptions.set(statement, { stamp, description });
  return description;
}
