import { unsupported } from '../../../plan/issue.js';
import { PartitionMapping } from '../../catalog/partitions.js';
import { isPredicted } from '../../wire/errors.js';
import type { DeferredChecks } from '../constraints/deferred-checks.js';
import { checkRows } from '../constraints/row-constraints.js';
import type { PredictedBatch, Prediction } from '../prediction.js';
import { CascadeWalk, store } from './cascade-walk.js';

/** Beyond this many rows, a statement that fails anyway is not retraced to learn which of its faults comes first. */
const RETRACED_ROWS = 200;

export interface Consequences {
  /** The statement's own rows, then each cascade. */
  readonly batches: readonly PredictedBatch[];
  readonly overlaps: ReadonlyMap<number, number>;
}

/**
 * Makes a statement's rows pending, and follows foreign keys from them to any depth. Without `deferrals` no
 * constraint is checked, for a caller that will run the statement for real.
 */
export async function follow(
  prediction: Prediction,
  batch: PredictedBatch,
  deferrals?: DeferredChecks,
): Promise<Consequences> {
  const { overlay, journal } = prediction;
  const direct = await widen(prediction, batch, deferrals);
  await store(prediction, direct, deferrals);
  const { incoming, outgoing, indexes } = direct.table;
  if (incoming.length + outgoing.length === 0 && !indexes.some(({ deferrable }) => deferrable))
    return { batches: [direct], overlaps: new Map() };
  const undos = [overlay, journal, deferrals].map((books) => books?.checkpoint());
  const rowsBefore = journal.rows - direct.rows.length;

  const attempt = async (
    walk: (pass: CascadeWalk) => Promise<void>,
  ): Promise<{ pass: CascadeWalk; fault: unknown; outcome: () => string }> => {
    undos.forEach((undo) => undo?.());
    const pass = new CascadeWalk(prediction, deferrals);
    const fault = await walk(pass).catch((error: unknown) =>
      isPredicted(error) ? error : Promise.reject(error),
    );
    return { pass, fault, outcome: () => (fault ? 'fault' : finalRows(pass)) };
  };

  const bulk = await attempt((pass) => pass.inBulk(direct));
  let final = bulk;
  if (bulk.pass.orderMayMatter || (bulk.fault && journal.rows - rowsBefore <= RETRACED_ROWS)) {
    const backward =
      bulk.pass.orderMayMatter && deferrals
        ? await attempt((pass) => pass.oneByOne(direct, { reversed: true }))
        : undefined;
    final = await attempt((pass) => pass.oneByOne(direct, { reversed: false }));
    if (backward && backward.outcome() !== final.outcome()) {
      throw unsupported(
        `A write to ${direct.table.name} whose cascades end differently depending on the order of its rows`,
        'Change the rows one by one, or the referencing rows first.',
      );
    }
  }
  if (final.fault) throw final.fault;
  return { batches: [direct, ...final.pass.cascades], overlaps: bulk.pass.overlaps };
}

async function widen(
  prediction: Prediction,
  batch: PredictedBatch,
  deferrals: DeferredChecks | undefined,
): Promise<PredictedBatch> {
  const widening = new PartitionMapping(prediction.catalog, batch.table);
  if (!widening.isNeeded) return batch;
  // Only the partition itself rejects a row that belongs in another.
  if (deferrals) await checkRows(prediction, batch, []);
  const { ordered, fresh, triggered } = batch;
  return {
    ...widening.batch(batch),
    ordered,
    fresh: widening.positions(fresh),
    triggered: widening.positions(triggered),
  };
}

function finalRows({ cascades }: CascadeWalk): string {
  const latest = new Map(
    cascades.flatMap(({ table, rows }) => rows.map(({ id, after }) => [`${table.oid}:${id}`, after])),
  );
  return [...latest]
    .map((entry) => JSON.stringify(entry))
    .toSorted()
    .join();
}
