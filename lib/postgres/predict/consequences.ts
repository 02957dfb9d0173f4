import { entryOf } from '../../plan/multimap.js';
import { actionOf } from '../../plan/net-changes.js';
import type { Action } from '../../plan/plan.js';
import { affectedBy, positionsNamed } from '../catalog/table.js';
import { Widening } from '../partitions.js';
import { vetWrite } from '../triggers.js';
import { changesRows, childrenOf, react, reactionsTo, type Child, type Reaction } from './cascade.js';
import type { Deferrals } from './deferrals.js';
import { lateChecksOf, runLateChecks, type LateCheck } from './late-constraints.js';
import type { PredictedBatch, Prediction } from './prediction.js';
import { enforceRestriction, type Releases } from './restriction.js';
import { checkRows } from './row-constraints.js';

/** Stores one statement's rows in the overlay and follows foreign keys from them, round by round. */
export class Consequences {
  readonly batches: PredictedBatch[] = [];
  /** For each table, how many rows more than one foreign key reached. */
  readonly overlaps = new Map<number, number>();
  readonly #late: LateCheck[] = [];

  /** Without `deferrals` no constraint is checked, for a caller that will run the statement for real. */
  constructor(
    private readonly prediction: Prediction,
    private readonly deferrals?: Deferrals,
  ) {}

  async follow(direct: PredictedBatch): Promise<void> {
    for (let round = [await this.#store(await this.#widen(direct))]; round.length > 0;)
      round = await this.#nextRound(round);
    if (this.deferrals) await runLateChecks(this.prediction, this.deferrals.sift(this.#late));
  }

  async #widen(batch: PredictedBatch): Promise<PredictedBatch> {
    const widening = new Widening(this.prediction.catalog, batch.table);
    if (!widening.isNeeded) return batch;
    // Only the partition itself rejects a row that belongs in another.
    if (this.deferrals) await checkRows(this.prediction, batch, []);
    const { ordered, fresh, triggered } = batch;
    return {
      ...widening.batch(batch),
      ordered,
      fresh: widening.positions(fresh),
      triggered: widening.positions(triggered),
    };
  }

  async #nextRound(batches: readonly PredictedBatch[]): Promise<PredictedBatch[]> {
    const { prediction, deferrals } = this;
    const reactions = (await reactionsTo(prediction, batches)).filter((reaction) => this.#isDue(reaction));
    const children = await Promise.all(reactions.map((reaction) => childrenOf(prediction, reaction)));
    const releases = releasesAmong(reactions, children);

    const next: PredictedBatch[] = [];
    for (const [at, reaction] of reactions.entries()) {
      const { action, deleted, reference, parents } = reaction;
      if (!changesRows(action)) continue;
      const batch = await react(prediction, reaction, children[at]!);
      const { oid } = batch.table;
      this.overlaps.set(oid, (this.overlaps.get(oid) ?? 0) + children[at]!.length - batch.rows.length);
      next.push(
        await this.#store(
          withTriggers(prediction, batch, [action === 'cascade' && deleted ? 'delete' : 'update']),
        ),
      );
      // The default may be the very key that has just gone, which no deferral excuses.
      if (action === 'set default' && deferrals && batch.rows.length > 0) {
        const constraint = { ...reference.key, deferrable: false };
        this.#late.push({ kind: 'no children', table: reference.parent.table, constraint, rows: parents });
      }
    }
    for (const [at, reaction] of reactions.entries()) {
      if (!changesRows(reaction.action))
        await enforceRestriction(prediction, reaction, children[at]!, releases);
    }
    return next.filter(({ rows }) => rows.length > 0);
  }

  #isDue({ action, reference: { key, parent }, parents }: Reaction): boolean {
    if (changesRows(action)) return true;
    if (action === 'restrict' || !this.deferrals?.isDeferred(key)) return this.deferrals !== undefined;
    this.#late.push({ kind: 'no children', table: parent.table, constraint: key, rows: parents });
    return false;
  }

  async #store(batch: PredictedBatch): Promise<PredictedBatch> {
    const { overlay, journal } = this.prediction;
    if (this.deferrals) {
      await checkRows(this.prediction, batch);
      this.#late.push(...lateChecksOf(batch));
    }
    journal.record(batch);
    for (const { id, before, after } of batch.rows) overlay.set(batch.table, id, before, after);
    this.batches.push(batch);
    return batch;
  }
}

/** Vets the triggers that a batch fires, and marks the columns that they set as unknown. */
export function withTriggers(
  prediction: Prediction,
  batch: PredictedBatch,
  actions: readonly Action[],
): PredictedBatch {
  const { table, rows, updated = [] } = batch;
  const setBy = new Map(
    actions.map((action) => {
      const anyRows = rows.some((row) => actionOf(row) === action);
      const declarations = vetWrite(prediction, table, { action, assigned: updated, anyRows });
      return [
        action,
        affectedBy(
          table,
          positionsNamed(
            table,
            declarations.flatMap(({ sets = [] }) => sets),
          ),
        ),
      ];
    }),
  );
  const triggered = [...new Set([...(batch.triggered ?? []), ...[...setBy.values()].flat()])];
  if (triggered.length === 0) return batch;
  const marked = rows.map((row) => ({
    ...row,
    unknown: [...(row.unknown ?? []), ...(setBy.get(actionOf(row)) ?? [])],
  }));
  return { ...batch, triggered, rows: marked };
}

function releasesAmong(reactions: readonly Reaction[], children: readonly Child[][]): Releases {
  let byRow: Map<string, [Reaction, Child][]> | undefined;
  const placeOf = ({ reference }: Reaction, { id }: Child): string => `${reference.key.child}:${id}`;

  return (restriction, child) => {
    if (!byRow) {
      byRow = new Map();
      for (const [at, reaction] of reactions.entries()) {
        if (!changesRows(reaction.action)) continue;
        for (const found of children[at]!)
          entryOf(byRow, placeOf(reaction, found), () => []).push([reaction, found]);
      }
    }
    const shares = ({ reference }: Reaction): boolean =>
      reference.child.columns.some((column) => restriction.reference.child.columns.includes(column));
    return (byRow.get(placeOf(restriction, child)) ?? [])
      .filter(([reaction]) => (reaction.action === 'cascade' && reaction.deleted) || shares(reaction))
      .map(([, found]) => found);
  };
}
