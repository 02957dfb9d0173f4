import type { Row } from '../../../plan/table.js';
import type { Index } from '../../catalog/table.js';
import { findCollisions, findMutualCollisions } from '../constraints/collisions.js';
import { leavingPartition } from '../constraints/routing.js';
import { checkRows, findValueFault } from '../constraints/row-constraints.js';
import {
  affectedTwice,
  deferrableArbiter,
  movedByUpsert,
  raise,
  type Violation,
} from '../constraints/violations.js';
import type { Change, PredictedBatch } from '../prediction.js';
import { exposed } from '../rewrite/rewriter.js';
import { ID } from '../rewrite/select-builder.js';
import { evaluateUpdates } from './conflict-updates.js';
import { returnedText } from './new-row.js';
import { setClauseOf } from './set-clause.js';
import type { DirectChanges, WriteStatement } from './write.js';

/** Decides, row by row as PostgreSQL does, whether each proposed row is inserted, updates another, or is dropped. */
export async function resolveConflicts(
  write: WriteStatement,
  offered: PredictedBatch,
  checked: boolean,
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
  const invalid = checked ? await findValueFault(prediction, offered) : undefined;
  const proposed = {
    ...offered,
    rows: offered.rows.slice(0, invalid && offered.rows.indexOf(invalid.change)),
  };
  const rows = proposed.rows.map(({ after }) => after!);
  const collisions = await Promise.all(
    arbiters.map((index) => findCollisions(prediction, table, index, rows, set !== undefined)),
  );
  const targets = new Map(
    collisions
      .flat()
      .toReversed()
      .map((match) => [match.probe, match]),
  );
  const { updates, failure } = await evaluateUpdates(
    write,
    set,
    proposed.rows,
    [...targets.values()].toSorted((a, b) => a.probe - b.probe),
  );
  const candidates = [...proposed.rows, ...updates.values()];
  const claims = await claimsOf(write, arbiters, candidates);
  const leaving = await leavingPartition(prediction, table, [...updates.values()]);

  const written: Change[] = [];
  const fresh = proposed.fresh?.filter((at) => !set?.updated.includes(at));
  const batch = { ...proposed, rows: written, fresh, updated: set?.updated, sources: set?.sources };
  const failAt = async ({ after }: Change, violation: Violation): Promise<never> => {
    if (checked) await checkRows(prediction, batch);
    return raise(prediction, table, after!, violation);
  };

  const [claimed, updated] = [new Set<string>(), new Set<string>()];
  for (const [at, insert] of proposed.rows.entries()) {
    if (claims.get(insert)!.some((claim) => claimed.has(claim))) {
      if (set) await failAt(insert, affectedTwice);
      continue;
    }
    // A target that an earlier row has updated, and that no longer claims this key, is out of the way.
    const target = targets.get(at);
    if (failure?.probe === at) await failAt(insert, () => failure.error);
    const change = target && !updated.has(target.id) ? updates.get(at) : insert;
    if (!change) continue;
    if (unusable && change === insert) await failAt(insert, deferrableArbiter(unusable));
    if (leaving.has(change)) await failAt(insert, movedByUpsert);
    written.push(change);
    updated.add(change.id);
    for (const claim of claims.get(change)!) claimed.add(claim);
  }
  if (invalid) await failAt(invalid.change, invalid.violation);
  return { batch, returned: await returnedBy(write, written) };
}

async function claimsOf(
  { prediction, table }: WriteStatement,
  arbiters: readonly Index[],
  changes: readonly Change[],
): Promise<Map<Change, string[]>> {
  const rows = changes.map(({ after }) => after!);
  const rivalries = await Promise.all(
    arbiters.map((index) => findMutualCollisions(prediction, table, index, rows)),
  );
  return new Map(changes.map((change, at) => [change, rivalries.flatMap((claims) => claims.get(at) ?? [])]));
}

async function returnedBy(write: WriteStatement, written: readonly Change[]): Promise<Row[]> {
  const { table, target } = write;
  const rewriter = write.rewriter();
  const returning = write.returning(rewriter, 'xmax');
  if (!returning || written.length === 0) return [];
  const rows = rewriter.query.rows(
    table,
    written.map(({ after }) => after!),
  );
  // `xmax = 0` is the usual way to ask an upsert whether it inserted.
  const updated = rewriter.query.array(written.map(({ before }) => (before ? '1' : '0')));
  const { rows: texts } = await write.select(
    rewriter,
    `SELECT ${returnedText(returning)} FROM ${exposed(table, rows, '#written', target.alias)},
       LATERAL (SELECT (${updated})["#written".${ID} + 1]::xid AS xmax) AS "#system"`,
  );
  return texts.map(([text]) => write.returned([], text!));
}
