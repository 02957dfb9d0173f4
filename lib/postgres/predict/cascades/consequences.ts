import { unsupported } from '../../../plan/issue.js';
import { PartitionMapping } from '../../catalog/partitions.js';
import { isPredicted } from '../../wire/errors.js';
import type { DeferredChecks } from '../constraints/deferred-checks.js';
import { checkRows } from '../constraints/row-constraints.js';
import type { PredictedBatch, Prediction } from '../prediction.js';
import { addPending, CascadeWalk } from './cascade-walk.js';

/** A failing statement of up to this many rows is walked again row by row, to find the violation that comes first. */
const RETRACED_ROWS = 200;

export interface Consequences {
  /** The statement's own rows, then each cascade. */
  readonly batches: readonly PredictedBatch[];
  readonly overlaps: ReadonlyMap<number, number>;
}

/**
 * Adds a statement's rows to the overlay, and follows foreign keys from them to any depth. Without `deferredChecks` no
 * constraint is checked, which suits a caller that will run the statement for real.
 */
export async function applyWithCascades(
  prediction: Prediction,
  batch: PredictedBatch,
  deferredChecks?: DeferredChecks,
): Promise<Consequences> {
  const { overlay, journal } = prediction;
  const direct = await toWholeTable(prediction, batch, deferredChecks);
  await addPending(prediction, direct, deferredChecks);
  const { incoming, outgoing, indexes } = direct.table;
  if (incoming.length + outgoing.length === 0 && !indexes.some(({ deferrable }) => deferrable))
    return { batches: [direct], overlaps: new Map() };
  const undos = [overlay, journal, deferredChecks].map((state) => state?.checkpoint());
  const earlierRows = journal.rows - direct.rows.length;

  // Each attempt starts from the state just after the statement's own rows were written.
  const attempt = async (run: (walk: CascadeWalk) => Promise<void>) => {
    undos.forEach((undo) => undo?.());
    const walk = new CascadeWalk(prediction, deferredChecks);
    const fault = await run(walk).catch((error: unknown) =>
      isPredicted(error) ? error : Promise.reject(error),
    );
    return { walk, fault, outcome: () => (fault ? 'fault' : finalRows(walk)) };
  };

  const bulk = await attempt((walk) => walk.inBulk(direct));
  let final = bulk;
  if (bulk.walk.orderMayMatter || (bulk.fault && journal.rows - earlierRows <= RETRACED_ROWS)) {
    const backward =
      bulk.walk.orderMayMatter && deferredChecks
        ? await attempt((walk) => walk.oneByOne(direct, { reversed: true }))
        : undefined;
    final = await attempt((walk) => walk.oneByOne(direct, { reversed: false }));
    if (backward && backward.outcome() !== final.outcome()) {
      throw unsupported(
        `A write to ${direct.table.name} whose cascades end differently depending on the order of its rows`,
        'Change the rows one by one, or the referencing rows first.',
      );
    }
  }
  if (final.fault) throw final.fault;
  return { batches: [direct, ...final.walk.cascades], overlaps: bulk.walk.overlaps };
}

async function toWholeTable(
  prediction: Prediction,
  batch: PredictedBatch,
  deferredChecks: DeferredChecks | undefined,
): Promise<PredictedBatch> {
  const mapping = new PartitionMapping(prediction.catalog, batch.table);
  if (!mapping.isNeeded) return batch;
  // Only the partition itself rejects a row that belongs in another.
  if (deferredChecks) await checkRows(prediction, batch, []);
  const fromSequence = mapping.positions(batch.fromSequence);
  const setByTriggers = mapping.positions(batch.setByTriggers);
  return { ...mapping.batch(batch), ordered: batch.ordered, fromSequence, setByTriggers };
}

function finalRows({ cascades }: CascadeWalk): string {
  const latest = new Map(
    cascades.flatMap(({ table, rows }) => rows.map(({ id, after }) => [`${table.oid}:${id}`, after])),
  );
  const texts = Array.from(latest, (entry) => JSON.stringify(entry));
  return texts.toSorted().join();
}
