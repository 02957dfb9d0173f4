import type { DatabaseError } from 'pg';
import { inUtc } from '../../catalog/table.js';
import { collect, namesOf } from '../../syntax/tree.js';
import { isPredicted } from '../../wire/errors.js';
import { quote } from '../../wire/sql.js';
import type { Match } from '../constraints/lookup.js';
import { rowsAfter, type Change } from '../prediction.js';
import { recoverable } from '../rewrite/recoverable.js';
import { numbered } from '../rewrite/rewriter.js';
import { ID } from '../rewrite/select-builder.js';
import { withDerivedUpdates } from '../sequences/derived-rows.js';
import type { SetClause } from './set-clause.js';
import { refuseHiddenConflicts } from './through-view.js';
import type { WriteStatement } from './write.js';

interface Updates {
  readonly updates: ReadonlyMap<number, Change>;
  /** The first target whose update raises an error. Later ones are left out. */
  readonly failure?: Readonly<{ probe: number; error: DatabaseError }>;
}

/**
 * Evaluates `DO UPDATE` for each target. If that raises an error, the target that causes it is found by bisection,
 * because a violation in an earlier row must be reported first.
 */
export async function evaluateUpdates(
  write: WriteStatement,
  set: SetClause | undefined,
  proposed: readonly Change[],
  targets: readonly Match[],
): Promise<Updates> {
  if (!set || targets.length === 0) return { updates: new Map() };
  try {
    const evaluate = () => withDerivedUpdates(write, () => updatesOf(write, set, proposed, targets));
    return { updates: await recoverable(write.prediction.connection, evaluate) };
  } catch (error) {
    if (!isPredicted(error)) throw error;
    if (targets.length === 1) return { updates: new Map(), failure: { probe: targets[0]!.probe, error } };
    const half = Math.floor(targets.length / 2);
    const first = await evaluateUpdates(write, set, proposed, targets.slice(0, half));
    const second = first.failure ? first : await evaluateUpdates(write, set, proposed, targets.slice(half));
    return { ...second, updates: new Map([...first.updates, ...second.updates]) };
  }
}

/** Each target as `DO UPDATE` changes it, by the proposed row's position. Those that fail its `WHERE` are absent. */
async function updatesOf(
  write: WriteStatement,
  set: SetClause,
  proposed: readonly Change[],
  targets: readonly Match[],
): Promise<Map<number, Change>> {
  const { table, target, clauses } = write;
  const rewriter = write.rewriter();
  const existingRows = targets.map(({ row }) => row!);
  await refuseHiddenConflicts(write, existingRows);
  const existing = rewriter.query.rows(table, existingRows);
  const excluded = rewriter.query.rows(table, rowsAfter(targets.map(({ probe }) => proposed[probe]!)));
  const { outputs, read } = set.evaluate(rewriter);
  const item = (subquery: string, inner: string, alias: string): string =>
    `${numbered(table, subquery, inner)}, LATERAL ${write.rowOf(rewriter, inner)} AS ${quote(alias)}`;
  const { rows } = await write.select(
    rewriter,
    `SELECT "#target".${ID}, ${outputs.join(', ')}
     FROM ${item(existing, '#target', target.alias)}, ${item(excluded, '#excluded', 'excluded')}
     WHERE "#target".${ID} = "#excluded".${ID} AND (${rewriter.render(clauses.where) || 'true'})`,
  );

  const copied = clauses.set.map(({ column, node }) => ({
    to: write.positionsNamed([column])[0]!,
    from: write.positionsNamed(excludedColumnsIn(node)),
  }));
  const updates = new Map<number, Change>();
  for (const result of rows) {
    const { probe, id, row } = targets[Number(result[0])]!;
    const inherited = copied.filter(({ from }) => from.some((at) => proposed[probe]!.unknown?.includes(at)));
    updates.set(probe, {
      id,
      before: row!,
      wasPending: write.prediction.overlay.get(table, id) !== undefined,
      after: inUtc(table, read(row!, result, 1).after),
      unknown: [...set.unknownIn(write.prediction), ...inherited.map(({ to }) => to)],
    });
  }
  return updates;
}

function excludedColumnsIn(expression: unknown): string[] {
  const names = collect(expression, 'ColumnRef').map(({ fields }) => namesOf(fields));
  return names.flatMap(([qualifier, column]) => (qualifier === 'excluded' ? column! : []));
}
