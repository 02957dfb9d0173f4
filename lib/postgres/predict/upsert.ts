import type { Row } from '../../plan/table.js';
import { positionsNamed, type Index } from '../catalog/table.js';
import { databaseError } from '../errors.js';
import { parseRows } from '../sql.js';
import { collect, namesOf } from '../syntax/tree.js';
import { findCollisions, findRivalries } from './collisions.js';
import type { Match } from './lookup.js';
import { returnedText } from './new-row.js';
import type { Change, PredictedBatch } from './prediction.js';
import { ID } from './query.js';
import { exposed } from './rewriter.js';
import { setClauseOf, type SetClause } from './set-clause.js';
import type { Outcome, WriteStatement } from './write.js';

/** Decides, row by row as PostgreSQL does, whether each proposed row is inserted, updates another, or is dropped. */
export async function resolveConflicts(write: WriteStatement, proposed: PredictedBatch): Promise<Outcome> {
  const { prediction, table, node, description } = write;
  const arbiters = table.indexes.filter(
    ({ name }) => !node.onConflictClause!.infer || description.arbiters.includes(name),
  );
  const set = write.clauses.set.length > 0 ? await setClauseOf(write) : undefined;
  if (proposed.rows.length > 0 && arbiters.some(({ deferrable }) => deferrable)) {
    throw databaseError(
      '55000',
      'ON CONFLICT does not support deferrable unique constraints/exclusion constraints as arbiters',
    );
  }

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
  const updates = set
    ? await updatesOf(write, set, proposed.rows, [...targets.values()])
    : new Map<number, Change>();
  const candidates = [...proposed.rows, ...updates.values()];
  const claims = await claimsOf(write, arbiters, candidates);

  const written: Change[] = [];
  const [claimed, updated] = [new Set<string>(), new Set<string>()];
  for (const [at, insert] of proposed.rows.entries()) {
    if (claims.get(insert)!.some((claim) => claimed.has(claim))) {
      if (set) throw databaseError('21000', 'ON CONFLICT DO UPDATE command cannot affect row a second time');
      continue;
    }
    // A target that an earlier row has updated, and that no longer claims this key, is out of the way.
    const target = targets.get(at);
    const change = target && !updated.has(target.id) ? updates.get(at) : insert;
    if (!change) continue;
    written.push(change);
    updated.add(change.id);
    for (const claim of claims.get(change)!) claimed.add(claim);
  }
  const fresh = proposed.fresh?.filter((at) => !set?.updated.includes(at));
  return {
    batch: { ...proposed, rows: written, fresh, updated: set?.updated, sources: set?.sources },
    returned: await returnedBy(write, written),
  };
}

async function claimsOf(
  { prediction, table }: WriteStatement,
  arbiters: readonly Index[],
  changes: readonly Change[],
): Promise<Map<Change, string[]>> {
  const rows = changes.map(({ after }) => after!);
  const rivalries = await Promise.all(arbiters.map((index) => findRivalries(prediction, table, index, rows)));
  return new Map(changes.map((change, at) => [change, rivalries.flatMap((claims) => claims.get(at) ?? [])]));
}

/** What `DO UPDATE` makes of each target, by the place of the proposed row. Its `WHERE` may leave some out. */
async function updatesOf(
  write: WriteStatement,
  set: SetClause,
  proposed: readonly Change[],
  targets: readonly Match[],
): Promise<Map<number, Change>> {
  if (targets.length === 0) return new Map();
  const { table, target, clauses } = write;
  const rewriter = write.rewriter();
  const existing = rewriter.query.rows(
    table,
    targets.map(({ row }) => row!),
  );
  const excluded = rewriter.query.rows(
    table,
    targets.map(({ probe }) => proposed[probe]!.after!),
  );
  const { rows } = await write.select(
    rewriter,
    `SELECT "#existing".${ID}, ${set.newRow(rewriter)}
     FROM ${exposed(table, existing, '#existing', target.alias)}, ${exposed(table, excluded, '#excluded', 'excluded')}
     WHERE "#existing".${ID} = "#excluded".${ID} AND (${rewriter.render(clauses.where) || 'true'})`,
  );

  const copied = clauses.set.map(({ column, node }) => ({
    to: positionsNamed(table, [column])[0]!,
    from: positionsNamed(
      table,
      collect(node, 'ColumnRef').flatMap(({ fields }) =>
        namesOf(fields)[0] === 'excluded' ? namesOf(fields)[1]! : [],
      ),
    ),
  }));
  return new Map(
    rows.map(([at, text]) => {
      const { probe, id, row } = targets[Number(at)]!;
      const inherited = copied.filter(({ from }) =>
        from.some((source) => proposed[probe]!.unknown?.includes(source)),
      );
      return [
        probe,
        {
          id,
          before: row!,
          after: write.read(text!).row,
          unknown: [...set.unknown, ...inherited.map(({ to }) => to)],
        },
      ];
    }),
  );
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
  return texts.map(([text]) => write.returned(parseRows(text!)[0]));
}
