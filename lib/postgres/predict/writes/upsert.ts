import type { Row } from '../../../plan/table.js';
import type { Index } from '../../catalog/table.js';
import { findCollisions, findMutualCollisions } from '../constraints/collisions.js';
import type { Match } from '../constraints/lookup.js';
import { leavingPartition } from '../constraints/routing.js';
import { checkRows, findValueFault } from '../constraints/row-constraints.js';
import * as violations from '../constraints/violations.js';
import { rowsAfter, type Change, type PredictedBatch } from '../prediction.js';
import { aliasWithId } from '../rewrite/rewriter.js';
import { ID } from '../rewrite/select-builder.js';
import { evaluateUpdates } from './conflict-updates.js';
import { returnedText } from './new-row.js';
import { setClauseOf } from './set-clause.js';
import type { DirectChanges, WriteStatement } from './write.js';

/** Decides, row by row as PostgreSQL does, whether each proposed row is inserted, updates another, or is dropped. */
export async function resolveConflicts(
  write: WriteStatement,
  offered: PredictedBatch,
  checksConstraints: boolean,
): Promise<DirectChanges> {
  const { prediction, table, node, description } = write;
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
  const leaving = await leavingPartition(prediction, table, [...updates.values()]);

  const written: Change[] = [];
  const fromSequence = offered.fromSequence?.filter((at) => !set?.updated.includes(at));
  const batch = { ...offered, rows: written, fromSequence, updated: set?.updated, sources: set?.sources };
  const failAt = async ({ after }: Change, violation: violations.Violation): Promise<never> => {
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
  return { batch, returned: await returnedBy(write, written) };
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

async function returnedBy(write: WriteStatement, written: readonly Change[]): Promise<Row[]> {
  const { table, target } = write;
  const rewriter = write.rewriter();
  const returning = write.returning(rewriter, 'xmax');
  if (!returning || written.length === 0) return [];
  const rows = rewriter.query.rows(table, rowsAfter(written));
  // `xmax = 0` is the usual way to ask an upsert whether it inserted.
  const updated = rewriter.query.array(written.map(({ before }) => (before ? '1' : '0')));
  const { rows: texts } = await write.select(
    rewriter,
    `SELECT ${returnedText(returning)} FROM ${aliasWithId(table, rows, '#written', target.alias)},
       LATERAL (SELECT (${updated})["#written".${ID} + 1]::xid AS xmax) AS "#system"`,
  );
  return texts.map(([text]) => write.returned([], text!));
}
