import { differsIn } from '../../../plan/table.js';
import type { Index } from '../../catalog/table.js';
import { OrderMatters } from '../bulk.js';
import { findCollisions, findMutualCollisions } from '../constraints/collisions.js';
import type { Match } from '../constraints/lookup.js';
import { leavingPartition } from '../constraints/routing.js';
import { checkRows, findValueFault } from '../constraints/row-constraints.js';
import * as violations from '../constraints/violations.js';
import { rowsAfter, type Change, type PredictedBatch, type Prediction } from '../prediction.js';
import { hasBeforeRowTriggers, withBeforeTriggers } from '../triggers/before-row.js';
import { evaluateUpdates } from './conflict-updates.js';
import { setClauseOf } from './set-clause.js';
import { checkOptions } from './through-view.js';
import type { WriteStatement } from './write.js';

/** What becomes of an upsert's rows, with the `BEFORE UPDATE` triggers of those that update another. */
export async function resolveConflicts(
  prediction: Prediction,
  write: WriteStatement,
  offered: PredictedBatch,
): Promise<PredictedBatch> {
  const decided = await decide(write, offered);
  if (!decided.updated) return decided;
  const batch = await withBeforeTriggers(prediction, decided, 'update', write.snapshot);
  if (!hasBeforeRowTriggers(batch.table)) return batch;
  // Later rows were decided by the keys that the updates had before their triggers.
  const keys = batch.table.indexes.flatMap(({ columns }) => columns);
  const hasNewKey = ({ after }: Change, at: number): boolean =>
    differsIn(keys, after!, decided.rows[at]!.after!);
  if (offered.rows.length > 1 && (batch.rows.length < decided.rows.length || batch.rows.some(hasNewKey)))
    throw new OrderMatters();
  const [leaving] = await leavingPartition(prediction, batch.table, batch.rows);
  if (leaving) await violations.raise(prediction, batch.table, leaving.before!, violations.movedByUpsert);
  return batch;
}

/** Decides, row by row as PostgreSQL does, whether each proposed row is inserted, updates another, or is dropped. */
async function decide(write: WriteStatement, offered: PredictedBatch): Promise<PredictedBatch> {
  const { prediction, table, node, description } = write;
  const { checksConstraints, overlay } = prediction;
  const named = table.indexes.filter(
    ({ name }) => !node.onConflictClause!.infer || description.arbiters.includes(name),
  );
  // PostgreSQL tries the arbiters in order, and fails on reaching one that is deferrable.
  const unusable = named.find(({ deferrable }) => deferrable);
  const arbiters = unusable ? named.slice(0, named.indexOf(unusable)) : named;
  const set = node.onConflictClause!.targetList ? await setClauseOf(write) : undefined;

  // A proposed row must be valid in itself even if it then conflicts.
  const invalid = checksConstraints ? await findValueFault(prediction, offered) : undefined;
  const proposed = offered.rows.slice(0, invalid && offered.rows.indexOf(invalid.change));
  const rows = rowsAfter(proposed);
  const collisions = await Promise.all(
    arbiters.map((index) => findCollisions(prediction, table, index, rows, set !== undefined)),
  );
  // The existing row that each proposed row conflicts with. The first arbiter to find one wins.
  const targets = new Map<number, Match>();
  for (const match of collisions.flat()) if (!targets.has(match.probe)) targets.set(match.probe, match);
  const inOrder = [...targets.values()].toSorted((a, b) => a.probe - b.probe);
  const { updates, failure } = await evaluateUpdates(write, set, proposed, inOrder);
  const candidates = [...proposed, ...updates.values()];
  const groups = await collisionGroupsOf(write, arbiters, candidates);
  const leaving = await leavingPartition(
    prediction,
    table,
    hasBeforeRowTriggers(table) ? [] : [...updates.values()],
  );

  const written: Change[] = [];
  const fromSequence = offered.fromSequence?.filter((at) => !set?.updated.includes(at));
  const batch = { ...offered, rows: written, fromSequence, updated: set?.updated, sources: set?.sources };
  const failAt = async ({ after }: Change, violation: violations.Violation): Promise<never> => {
    await checkOptions(prediction, write, batch);
    if (checksConstraints) await checkRows(prediction, batch);
    return violations.raise(prediction, table, after!, violation);
  };

  const [takenGroups, updated] = [new Set<string>(), new Set<string>()];
  for (const [at, insert] of proposed.entries()) {
    if (groups.get(insert)!.some((group) => takenGroups.has(group))) {
      if (set) await failAt(insert, violations.affectedTwice);
      continue;
    }
    // If an earlier row updated the target and its key is not taken, that update moved the key: this row is inserted.
    const target = targets.get(at);
    if (set && target && (overlay.get(table, target.id)?.order ?? -1) >= write.snapshot)
      await failAt(insert, violations.affectedTwice);
    if (failure?.probe === at) await failAt(insert, () => failure.error);
    const change = target && !updated.has(target.id) ? updates.get(at) : insert;
    if (!change) continue;
    if (unusable && change === insert) await failAt(insert, violations.deferrableArbiter(unusable));
    if (leaving.has(change)) await failAt(insert, violations.movedByUpsert);
    written.push(change);
    updated.add(change.id);
    for (const group of groups.get(change)!) takenGroups.add(group);
  }
  if (invalid) await failAt(invalid.change, invalid.violation);
  return batch;
}

async function collisionGroupsOf(
  { prediction, table }: WriteStatement,
  arbiters: readonly Index[],
  changes: readonly Change[],
): Promise<Map<Change, string[]>> {
  const rows = rowsAfter(changes);
  const groupsByIndex = await Promise.all(
    arbiters.map((index) => findMutualCollisions(prediction, table, index, rows)),
  );
  return new Map(
    changes.map((change, at) => [change, groupsByIndex.flatMap((groups) => groups.get(at) ?? [])]),
  );
}
