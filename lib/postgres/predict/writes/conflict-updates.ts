import type { DatabaseError } from 'pg';
import { inUtc, positionsNamed } from '../../catalog/table.js';
import { collect, namesOf } from '../../syntax/tree.js';
import { isPredicted } from '../../wire/errors.js';
import type { Match } from '../constraints/lookup.js';
import type { Change } from '../prediction.js';
import { recoverable } from '../rewrite/recoverable.js';
import { exposed } from '../rewrite/rewriter.js';
import { ID } from '../rewrite/select-builder.js';
import type { SetClause } from './set-clause.js';
import type { WriteStatement } from './write.js';

interface Updates {
  readonly updates: ReadonlyMap<number, Change>;
  /** The first target whose update raises an error. Later ones are left out. */
  readonly failure?: Readonly<{ probe: number; error: DatabaseError }>;
}

/** An error counts only if no earlier row has a fault, so the row that raises it is found by halving. */
export async function evaluateUpdates(
  write: WriteStatement,
  set: SetClause | undefined,
  proposed: readonly Change[],
  targets: readonly Match[],
): Promise<Updates> {
  if (!set || targets.length === 0) return { updates: new Map() };
  try {
    return {
      updates: await recoverable(write.prediction.connection, () => updatesOf(write, set, proposed, targets)),
    };
  } catch (error) {
    if (!isPredicted(error)) throw error;
    if (targets.length === 1) return { updates: new Map(), failure: { probe: targets[0]!.probe, error } };
    const half = Math.floor(targets.length / 2);
    const first = await evaluateUpdates(write, set, proposed, targets.slice(0, half));
    const second = first.failure ? first : await evaluateUpdates(write, set, proposed, targets.slice(half));
    return { ...second, updates: new Map([...first.updates, ...second.updates]) };
  }
}

/** What `DO UPDATE` makes of each target, by the place of the proposed row. Its `WHERE` may leave some out. */
async function updatesOf(
  write: WriteStatement,
  set: SetClause,
  proposed: readonly Change[],
  targets: readonly Match[],
): Promise<Map<number, Change>> {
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
  const { outputs, read } = set.evaluate(rewriter);
  const { rows } = await write.select(
    rewriter,
    `SELECT "#existing".${ID}, ${outputs.join(', ')}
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
    rows.map((result) => {
      const { probe, id, row } = targets[Number(result[0])]!;
      const inherited = copied.filter(({ from }) =>
        from.some((source) => proposed[probe]!.unknown?.includes(source)),
      );
      return [
        probe,
        {
          id,
          before: row!,
          rewritten: write.prediction.overlay.get(table, id) !== undefined,
          after: inUtc(table, read(row!, result, 1).after),
          unknown: [...set.unknown, ...inherited.map(({ to }) => to)],
        },
      ];
    }),
  );
}
