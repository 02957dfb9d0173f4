import { paced } from '../../../plan/pacing.js';
import type { DeferredChecks } from '../constraints/deferred-checks.js';
import { lateChecksOf, runLateChecks, type LateCheck } from '../constraints/late-constraints.js';
import { movesPartition } from '../constraints/routing.js';
import { checkRows } from '../constraints/row-constraints.js';
import { raise, stillReferenced } from '../constraints/violations.js';
import type { PredictedBatch, Prediction } from '../prediction.js';
import { withTriggers } from '../writes/triggered.js';
import {
  actionsSetOffBy,
  applyAction,
  changesRows,
  childrenOf,
  stillAttached,
  type Child,
  type ReferentialAction,
} from './referential-actions.js';

/** Records a batch and adds its rows to the overlay. Given `deferredChecks`, it checks their constraints first. */
export async function addPending(
  prediction: Prediction,
  batch: PredictedBatch,
  deferredChecks: DeferredChecks | undefined,
): Promise<void> {
  if (deferredChecks) await checkRows(prediction, batch);
  await paced(prediction.journal.record(batch));
  prediction.overlay.add(batch.table, batch.rows);
}

/** One pass through the foreign-key actions and checks that PostgreSQL queues up and runs after a statement. */
export class CascadeWalk {
  readonly cascades: PredictedBatch[] = [];
  /** For each table, how often a foreign key reached a row that something else had reached too. */
  readonly overlaps = new Map<number, number>();
  /** Rows have interfered with each other, so the order in which they are taken may matter. */
  orderMayMatter = false;
  /** The ids of the rows changed in each table. Most tables get one batch, so the set is built only on the second. */
  readonly #changed = new Map<number, PredictedBatch | Set<string>>();

  constructor(
    private readonly prediction: Prediction,
    private readonly deferredChecks: DeferredChecks | undefined,
  ) {}

  /** Handles each level of cascades at once. That is exact unless it sets `orderMayMatter` or several rows fail. */
  async inBulk(direct: PredictedBatch): Promise<void> {
    if (direct.table.outgoing.length > 0) this.#markChanged(direct);
    for (let round = [direct]; round.length > 0;)
      round = await this.#runActions(await actionsSetOffBy(this.prediction, round));
    await this.#check([direct, ...this.cascades].flatMap(lateChecksOf));
  }

  /** Takes one row and one key at a time, as PostgreSQL does. */
  async oneByOne(direct: PredictedBatch, { reversed }: { reversed: boolean }): Promise<void> {
    const split = (batch: PredictedBatch): PredictedBatch[] =>
      (reversed ? batch.rows.toReversed() : batch.rows).map((row) => ({
        ...batch,
        rows: [row],
        splitFrom: batch,
      }));
    const queue = split(direct);
    for (const event of queue) {
      const row = event.rows[0]!;
      // A row that moves to another partition is checked as an insert there, before its old key is acted on.
      if (await movesPartition(this.prediction, event.table, row))
        await this.#checkLatest({ ...event, rows: [{ ...row, before: null }] });
      for (const action of await actionsSetOffBy(this.prediction, [event])) {
        for (const next of (await this.#runActions([action])).flatMap(split)) queue.push(next);
      }
      await this.#checkLatest(event);
    }
  }

  /** Checks one row. If a cascade has changed it again, its foreign keys are checked with that later change instead. */
  #checkLatest(event: PredictedBatch): Promise<void> {
    const { id, after } = event.rows[0]!;
    const replaced = this.prediction.overlay.get(event.table, id)!.current !== after;
    return this.#check(lateChecksOf(event).filter(({ kind }) => kind === 'unique' || !replaced));
  }

  async #runActions(all: readonly ReferentialAction[]): Promise<PredictedBatch[]> {
    const { prediction, deferredChecks } = this;
    const isPostponed = ({ kind, reference }: ReferentialAction): boolean =>
      kind === 'no action' && deferredChecks?.isDeferred(reference.key) === true;
    await this.#check(all.filter(isPostponed).map(noChildrenLeft));
    const actions = all.filter(
      (action) => changesRows(action.kind) || (deferredChecks && !isPostponed(action)),
    );
    const children = await Promise.all(actions.map((action) => childrenOf(prediction, action)));

    const batches: PredictedBatch[] = [];
    for (const [at, action] of actions.entries()) {
      if (changesRows(action.kind)) batches.push(await this.#changeChildren(action, children[at]!));
    }
    for (const [at, action] of actions.entries()) {
      if (!changesRows(action.kind)) await this.#refuseIfReferenced(action, children[at]!);
    }
    return batches.filter(({ rows }) => rows.length > 0);
  }

  async #changeChildren(action: ReferentialAction, children: readonly Child[]): Promise<PredictedBatch> {
    const { prediction, deferredChecks } = this;
    const deletes = action.kind === 'cascade' && action.deleted;
    const applied = await applyAction(prediction, action, children);
    const batch = withTriggers(prediction, applied, [deletes ? 'delete' : 'update']);
    // A child that is deleted twice is no overlap: two cascades that delete it end the same in either order.
    const reached = children.filter(
      ({ id }) => !deletes || prediction.overlay.get(batch.table, id)?.current !== null,
    );
    const repeats = reached.length - batch.rows.length + this.#markChanged(batch);
    this.overlaps.set(batch.table.oid, (this.overlaps.get(batch.table.oid) ?? 0) + repeats);
    this.orderMayMatter ||= repeats > 0 || (action.kind === 'set default' && batch.rows.length > 0);

    await addPending(prediction, batch, deferredChecks);
    this.cascades.push(batch);
    // The default may be the key that was just removed. PostgreSQL checks that at once, even for a deferred key.
    if (action.kind === 'set default' && deferredChecks && batch.rows.length > 0)
      await runLateChecks(prediction, [noChildrenLeft(action)]);
    return batch;
  }

  async #refuseIfReferenced(
    { reference, kind, deleted }: ReferentialAction,
    children: readonly Child[],
  ): Promise<void> {
    const { prediction } = this;
    const attached = children.filter((child) => stillAttached(prediction, reference, child));
    this.orderMayMatter ||= attached.length < children.length;
    const oldRows = attached.map(({ parent }) => parent.before!);
    // Unlike RESTRICT, NO ACTION allows the update if another parent row has taken over the key.
    const [lostParent] =
      kind === 'restrict' || deleted
        ? oldRows
        : await reference.withoutParent(prediction, reference.parent, oldRows);
    const violator = attached.find(({ parent }) => parent.before === lostParent)?.parent;
    if (!violator) return;
    const blocking = attached.filter(({ parent }) => parent === violator);
    const violation = await stillReferenced(prediction, reference, violator, blocking, kind);
    await raise(prediction, reference.parent.table, lostParent!, violation);
  }

  async #check(checks: readonly LateCheck[]): Promise<void> {
    if (this.deferredChecks) await runLateChecks(this.prediction, this.deferredChecks.postpone(checks));
  }

  /** Notes a batch's rows as changed, and returns how many of them the statement had changed already. */
  #markChanged(batch: PredictedBatch): number {
    const earlier = this.#changed.get(batch.table.oid);
    const ids = earlier && (earlier instanceof Set ? earlier : new Set(earlier.rows.map(({ id }) => id)));
    this.#changed.set(batch.table.oid, ids ?? batch);
    return ids ? batch.rows.filter(({ id }) => ids.size === ids.add(id).size).length : 0;
  }
}

function noChildrenLeft({ reference, parents }: ReferentialAction): LateCheck {
  return { kind: 'no children', table: reference.parent.table, constraint: reference.key, rows: parents };
}
