import { readsRows, varyingCalls } from '../../catalog/volatility.js';
import type { WriteResult } from '../../session/run.js';
import type { Expression } from '../../syntax/clauses.js';
import { collect } from '../../syntax/tree.js';
import { isTransient, sqlState } from '../../wire/errors.js';
import { rewriterFor, type Rewriter } from '../rewrite/rewriter.js';
import type { WriteStatement } from './write.js';

/** Reads what a write is about to copy from other rows, with a query that an execution can run again. */
export async function readCopiedRows(write: WriteStatement): Promise<WriteResult['copied']> {
  const { prediction, call, description } = write;
  const { catalog, connection, budget } = prediction;
  if (call.statement.type === 'DeleteStmt' || !readsRows(catalog, call.parts)) return undefined;

  // The literal 'now' reads the clock too, and cannot be frozen.
  if (/'now(\(\))?'/i.test(call.statement.text)) return 'unchecked';

  const frozenAt = new Date().toISOString().replace('T', ' ');
  const rewriter = rewriterFor(prediction, call, description, { frozenAt, snapshot: write.snapshot });
  const select =
    call.statement.type === 'InsertStmt' ? insertSource(write, rewriter) : updateSource(write, rewriter);
  if (select === undefined) return write.node.onConflictClause?.targetList ? 'unchecked' : undefined;
  const sql = rewriter.query.toSql(`${rewriter.render(write.clauses.with)} ${select}`);
  if (rewriter.sawPending || choosesRowsByChance(write)) return 'unchecked';

  // With the clock and chance frozen, the query can fail where the write does not.
  connection.defer('SAVEPOINT plannable_copied');
  const result = await connection.query({ ...sql, maxBytes: budget.limits.bytes }).catch((error: unknown) => {
    if (isTransient(error) || !/^(42|2[123])/.test(sqlState(error) ?? '')) throw error;
    connection.defer('ROLLBACK TO plannable_copied');
  });
  connection.defer('RELEASE plannable_copied');
  return result && !result.truncated ? { sql, result } : 'unchecked';
}

function insertSource(write: WriteStatement, rewriter: Rewriter): string | undefined {
  const { source } = write.clauses;
  if (!Array.isArray(source)) return `SELECT * FROM (${rewriter.render(source.span)}) AS "#source"`;
  const copies = source.flat().filter((value) => readsOtherRows(write, value));
  if (copies.length === 0) return undefined;
  return `VALUES ${copies.map(({ span }) => `((${rewriter.render(span)})::text)`).join(', ')}`;
}

/** The key of each row that is updated, and its new values. */
function updateSource(write: WriteStatement, rewriter: Rewriter): string | undefined {
  const { table, targetColumns, clauses } = write;
  const [others, where] = [rewriter.render(clauses.from), rewriter.render(clauses.where)];
  const copies = clauses.set.filter(
    (value) => !value.output && !('SetToDefault' in value.node) && (others || readsOtherRows(write, value)),
  );
  if (copies.length === 0) return undefined;
  const outputs = [
    ...table.key.map((at) => targetColumns[at]),
    ...copies.map(({ span, output }) =>
      output === undefined
        ? rewriter.render(span)
        : `(SELECT "#row"::text FROM ${rewriter.render(span)} AS "#row")`,
    ),
  ];
  const { from } = write.targetRows(rewriter);
  return `SELECT ${outputs.join(', ')} FROM ${from}${others && `, ${others}`} ${where && `WHERE ${where}`}`;
}

function readsOtherRows({ prediction }: WriteStatement, { node }: Expression): boolean {
  return (
    collect(node, 'SubLink').length > 0 ||
    collect(node, 'FuncCall').some((call) => prediction.catalog.behaviourOf(call) === 'user stable')
  );
}

/** Whether chance picks the rows, as in `ORDER BY random()`. Such a call yields no value, and so is not frozen. */
function choosesRowsByChance({ prediction: { catalog }, call }: WriteStatement): boolean {
  return call.parts.some(({ node, references }) => {
    const frozen = varyingCalls(catalog, node);
    return references.calls.some(
      (found) =>
        ['random', 'user volatile'].includes(catalog.behaviourOf(found)) && !frozen.has(found.location ?? 0),
    );
  });
}
