import { unsupported } from '../../../plan/issue.js';
import { isPredicted } from '../../wire/errors.js';
import { OrderMatters, RETRACED_ROWS } from '../bulk.js';
import { checkpoint, type Prediction } from '../prediction.js';
import { recoverable } from '../rewrite/recoverable.js';
import type { StoredWrite } from '../writes/store-rows.js';
import { CascadeWalk } from './cascade-walk.js';

/** Follows foreign keys and `AFTER` triggers from the rows that a statement has stored, to any depth. */
export async function followConsequences(
  prediction: Prediction,
  direct: readonly StoredWrite[],
): Promise<void> {
  const { journal, overlaps, checksConstraints } = prediction;
  if (!direct.some(hasConsequences)) return;
  const undo = checkpoint(prediction);
  const earlierRows = journal.rows - direct.reduce((sum, { batch }) => sum + batch.rows.length, 0);

  // Each attempt starts from the state just after the statement's own rows were written.
  const attempt = async (run: (walk: CascadeWalk) => Promise<void>) => {
    undo();
    const walk = new CascadeWalk(prediction, direct);
    const fault = await run(walk).catch((error: unknown) =>
      isPredicted(error) || error instanceof OrderMatters ? error : Promise.reject(error),
    );
    return { walk, fault, outcome: () => (fault ? 'fault' : finalRows(walk)) };
  };

  const bulk = await attempt((walk) => walk.inBulk());
  const { orderMayMatter, firedStatementTriggers } = bulk.walk;
  const isSmall = journal.rows - earlierRows <= RETRACED_ROWS;
  let final = bulk;
  if (
    orderMayMatter ||
    bulk.fault instanceof OrderMatters ||
    ((bulk.fault || firedStatementTriggers) && isSmall)
  ) {
    const backward =
      orderMayMatter && checksConstraints
        ? await attempt((walk) =>
            recoverable(prediction.connection, () => walk.oneByOne({ reversed: true }), { discard: true }),
          )
        : undefined;
    final = await attempt((walk) => walk.oneByOne({ reversed: false }));
    if (backward && backward.outcome() !== final.outcome()) {
      throw unsupported(
        `A write to ${direct[0]!.batch.table.name} whose cascades end differently depending on the order of its rows`,
        'Change the rows one by one, or the referencing rows first.',
      );
    }
  }
  if (final.fault) throw final.fault;
  for (const [oid, repeats] of bulk.walk.overlaps) overlaps.set(oid, (overlaps.get(oid) ?? 0) + repeats);
}

function hasConsequences({ table, batch }: StoredWrite): boolean {
  const { incoming, outgoing, indexes, triggers } = batch.table;
  return (
    incoming.length + outgoing.length > 0 ||
    indexes.some(({ deferrable }) => deferrable) ||
    [...triggers, ...table.triggers].some(({ before }) => !before)
  );
}

function finalRows({ cascades }: CascadeWalk): string {
  const latest = new Map(
    cascades.flatMap(({ table, rows }) => rows.map(({ id, after }) => [`${table.oid}:${id}`, after])),
  );
  const texts = Array.from(latest, (entry) => JSON.stringify(entry));
  return texts.toSorted().join();
}
