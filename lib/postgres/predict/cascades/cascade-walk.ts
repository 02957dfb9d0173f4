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

/** Checks a batch, unless there are no `deferrals`, and makes its rows pending. */
export async function store(
  prediction: Prediction,
  batch: PredictedBatch,
  deferrals: DeferredChecks | undefined,
): Promise<void> {
  if (deferrals) await checkRows(prediction, batch);
  prediction.journal.record(batch);
  prediction.overlay.add(batch.table, batch.rows);
}

/** One way through the queue of foreign-key actions and checks that PostgreSQL works off after a statement. */
export class CascadeWalk {
  readonly cascades: PredictedBatch[] = [];
  /** For each table, how often a foreign key reached a row that something else had reached too. */
  readonly overlaps = new Map<number, number>();
  /** Rows have interfered with each other, so the order in which they are taken may matter. */
  orderMayMatter = false;
  /** By table: its first batch, until a second one makes it worth collecting the ids. */
  readonly #touched = new Map<number, PredictedBatch | Set<string>>();

  constructor(
    private readonly prediction: Prediction,
    private readonly deferrals: DeferredChecks | undefined,
  ) {}

  /** Takes all the rows of a round together. That is exact unless it ends up `tangled`, or meets several faults. */
  async inBulk(direct: PredictedBatch): Promise<void> {
    if (direct.table.outgoing.length > 0) this.#touch(direct);
    for (let round = [direct]; round.length > 0;)
      round = await this.#react(await actionsSetOffBy(this.prediction, round));
    await this.#check([direct, ...this.cascades].flatMap(lateChecksOf));
  }

  /** Takes one row and one key at a time, as PostgreSQL does. */
  async oneByOne(direct: PredictedBatch, { reversed }: { reversed: boolean }): Promise<void> {
    const split = (batch: PredictedBatch): PredictedBatch[] =>
      (reversed ? batch.rows.toReversed() : batch.rows).map((row) => ({
        ...batch,
        rows: [row],
        whole: batch,
      }));
    const queue = split(direct);
    for (const event of queue) {
      const row = event.rows[0]!;
      // A row that moves to another partition is checked as an insert there, before its old key is acted on.
      if (await movesPartition(this.prediction, event.table, row))
        await this.#checkLatest({ ...event, rows: [{ ...row, before: null }] });
      for (const reaction of await actionsSetOffBy(this.prediction, [event])) {
        for (const next of (await this.#react([reaction])).flatMap(split)) queue.push(next);
      }
      await this.#checkLatest(event);
    }
  }

  /** A version that a cascade has replaced has its keys left unchecked. Its successor has its own turn. */
  #checkLatest(event: PredictedBatch): Promise<void> {
    const { id, after } = event.rows[0]!;
    const replaced = this.prediction.overlay.get(event.table, id)!.current !== after;
    return this.#check(lateChecksOf(event).filter(({ kind }) => kind === 'unique' || !replaced));
  }

  async #react(all: readonly ReferentialAction[]): Promise<PredictedBatch[]> {
    const { prediction, deferrals } = this;
    const isPostponed = ({ action, reference }: ReferentialAction): boolean =>
      action === 'no action' && deferrals?.isDeferred(reference.key) === true;
    await this.#check(all.filter(isPostponed).map(noChildrenLeft));
    const reactions = all.filter(
      (reaction) => changesRows(reaction.action) || (deferrals && !isPostponed(reaction)),
    );
    const children = await Promise.all(reactions.map((reaction) => childrenOf(prediction, reaction)));

    const batches: PredictedBatch[] = [];
    for (const [at, reaction] of reactions.entries()) {
      if (changesRows(reaction.action)) batches.push(await this.#act(reaction, children[at]!));
    }
    for (const [at, reaction] of reactions.entries()) {
      if (!changesRows(reaction.action)) await this.#restrict(reaction, children[at]!);
    }
    return batches.filter(({ rows }) => rows.length > 0);
  }

  async #act(reaction: ReferentialAction, children: readonly Child[]): Promise<PredictedBatch> {
    const { prediction, deferrals } = this;
    const deletes = reaction.action === 'cascade' && reaction.deleted;
    const batch = withTriggers(prediction, await applyAction(prediction, reaction, children), [
      deletes ? 'delete' : 'update',
    ]);
    // Two cascades that delete one row end the same in either order.
    const missed =
      children.filter(({ id }) => !deletes || prediction.overlay.get(batch.table, id)?.current !== null)
        .length - batch.rows.length;
    const repeats = missed + this.#touch(batch);
    this.overlaps.set(batch.table.oid, (this.overlaps.get(batch.table.oid) ?? 0) + repeats);
    this.orderMayMatter ||= repeats > 0 || (reaction.action === 'set default' && batch.rows.length > 0);

    await store(prediction, batch, deferrals);
    this.cascades.push(batch);
    // The default may be the very key that has just gone, which no deferral excuses.
    if (reaction.action === 'set default' && deferrals && batch.rows.length > 0)
      await runLateChecks(prediction, [noChildrenLeft(reaction)]);
    return batch;
  }

  async #restrict(
    { reference, action, deleted }: ReferentialAction,
    children: readonly Child[],
  ): Promise<void> {
    const { prediction } = this;
    const attached = children.filter((child) => stillAttached(prediction, reference, child));
    this.orderMayMatter ||= attached.length < children.length;
    const oldRows = attached.map(({ parent }) => parent.before!);
    // NO ACTION is content if another row has taken the key over.
    const [vacated] =
      action === 'restrict' || deleted
        ? oldRows
        : await reference.withoutParent(prediction, reference.parent, oldRows);
    const culprit = attached.find(({ parent }) => parent.before === vacated)?.parent;
    if (!culprit) return;
    await raise(
      prediction,
      reference.parent.table,
      vacated!,
      await stillReferenced(prediction, reference, culprit, action),
    );
  }

  async #check(checks: readonly LateCheck[]): Promise<void> {
    if (this.deferrals) await runLateChecks(this.prediction, this.deferrals.postpone(checks));
  }

  /** Returns how many of the rows the statement had changed already. */
  #touch(batch: PredictedBatch): number {
    const earlier = this.#touched.get(batch.table.oid);
    const ids = earlier && (earlier instanceof Set ? earlier : new Set(earlier.rows.map(({ id }) => id)));
    this.#touched.set(batch.table.oid, ids ?? batch);
    return ids ? batch.rows.filter(({ id }) => ids.size === ids.add(id).size).length : 0;
  }
}

function noChildrenLeft({ reference, parents }: ReferentialAction): LateCheck {
  return { kind: 'no children', table: reference.parent.table, constraint: reference.key, rows: parents };
}
