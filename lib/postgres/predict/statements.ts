import { callsAny } from '../catalog/volatility.js';
import type { CheckedStatement, ReadResult, WriteResult } from '../session/run.js';
import { describeOnce } from './description.js';
import type { PredictedBatch, Prediction } from './prediction.js';
import { mustFollow } from './rewrite/followed-calls.js';
import { rewriterFor } from './rewrite/rewriter.js';
import { withDerivedFields } from './sequences/derived-rows.js';
import { Command } from './writes/command.js';
import { predictMerge } from './writes/merge.js';
import { WritesInWith } from './writes/writes-in-with.js';

/** What a write returns, with the rows that it stored itself. A plain write has one batch. */
export type PredictedWrite = WriteResult & Readonly<{ stored: readonly PredictedBatch[] }>;

/** Runs a query as it would be answered after the run's writes so far. */
export function predictRead(prediction: Prediction, call: CheckedStatement): Promise<ReadResult> {
  return withDerivedFields(prediction, call, () => answerQuery(prediction, call));
}

async function answerQuery(prediction: Prediction, call: CheckedStatement): Promise<ReadResult> {
  if (!call.within && !needsRewriting(prediction, call))
    return prediction.likely.query(call.statement.text, call.values);
  const description = await describeOnce(prediction, call);
  const rewriter = rewriterFor(prediction, call, description);
  const result = await rewriter.query.run(rewriter.render(), Infinity);
  return { ...result, fields: description.fields, sawPending: rewriter.sawPending };
}

/** Adds a write to the overlay, with all that it sets off, in PostgreSQL's order. */
export async function predictWrite(prediction: Prediction, call: CheckedStatement): Promise<PredictedWrite> {
  const command = new Command(prediction);
  const result = await store(command, call);
  await command.finish();
  return { ...result, stored: command.stored.map(({ batch }) => batch) };
}

function store(command: Command, call: CheckedStatement): Promise<WriteResult> {
  const { type, references } = call.statement;
  if (references.hidesWrite) return new WritesInWith(command, call, (part) => store(command, part)).predict();
  return type === 'MergeStmt' ? predictMerge(command, call) : command.write(call);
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
