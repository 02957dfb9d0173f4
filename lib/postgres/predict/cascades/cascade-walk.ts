import { unsupported } from '../../../plan/issue.js';
import type { Action } from '../../../plan/plan.js';
import type { Trigger } from '../../catalog/table.js';
import { accessName, BulkAccess } from '../bulk.js';
import type { Deferred } from '../constraints/deferred-checks.js';
import { lateChecksOf, runLateChecks, type LateCheck } from '../constraints/late-constraints.js';
import { movesPartition } from '../constraints/routing.js';
import { raise, stillReferenced } from '../constraints/violations.js';
import type { Change, PredictedBatch, Prediction } from '../prediction.js';
import { fireAfterTriggers, hasAfterRowTriggers, precedesForeignKeys } from '../triggers/after-row.js';
import { insideTrigger, type Transition } from '../triggers/fire.js';
import {
  fireStatementEvent,
  StatementTriggers,
  type StatementEvent,
} from '../triggers/statement-triggers.js';
import { storeRows, type StoredWrite } from '../writes/store-rows.js';
import {
  actionsSetOffBy,
  applyAction,
  changesRows,
  childrenOf,
  stillAttached,
  type Child,
  type ReferentialAction,
} from './referential-actions.js';

/** Rows whose foreign keys and `AFTER` triggers are waiting in the queue. */
interface RowEvent {
  readonly kind: 'rows';
  readonly batch: PredictedBatch;
  readonly transitions: ReadonlyMap<Action, Transition>;
}

type Event = RowEvent | StatementEvent;

/** A cascade that comes back to one row this often is being fed by a trigger, and may never end. */
const MAX_RETURNS = 100;

/** One pass through the foreign-key actions, checks and triggers that PostgreSQL queues up and runs after a statement. */
export class CascadeWalk {
  readonly cascades: PredictedBatch[] = [];
  /** For each table, how often a foreign key reached a row that something else had reached too. */
  readonly overlaps = new Map<number, number>();
  /** Rows have interfered with each other, so the order in which they are taken may matter. */
  orderMayMatter = false;
  /** A cascade has reached a table with statement triggers, whose place in the queue depends on its rows' order. */
  firedStatementTriggers = false;
  /** The ids of the rows changed in each table. Most tables get one batch, so the set is built only on the second. */
  readonly #changed = new Map<number, PredictedBatch | Set<string>>();
  /** How often each row has been reached by a cascade that overlapped with another. */
  readonly #returns = new Map<string, number>();
  readonly #statementTriggers = new StatementTriggers();

  constructor(
    private readonly prediction: Prediction,
    private readonly direct: readonly StoredWrite[],
  ) {}

  /**
   * Handles each level of cascades at once. That is exact unless it sets one of the flags above, throws `OrderMatters`
   * or has several rows that fail.
   */
  async inBulk(): Promise<void> {
    for (const { batch } of this.direct) if (batch.table.outgoing.length > 0) this.#markChanged(batch);
    this.firedStatementTriggers =
      this.direct.length > 1 && this.direct.some(({ table }) => table.triggers.some(({ perRow }) => !perRow));
    const unchecked: PredictedBatch[] = [];
    for (let round = this.direct.flatMap((write) => this.#eventsOf(write)); round.length > 0;) {
      const prediction = { ...this.prediction, bulk: new BulkAccess() };
      const [rowEvents, statements] = [
        round.filter((event) => event.kind === 'rows'),
        round.filter((event) => event.kind === 'statement'),
      ];
      const batches = rowEvents.map(({ batch }) => batch);
      round = await this.#runActions(prediction, await actionsSetOffBy(prediction, batches));
      unchecked.push(...batches);
      // Checks wait for the end, but for triggers, and for a cascade that has come full circle and may never end.
      if (
        statements.length > 0 ||
        this.orderMayMatter ||
        batches.some(({ table }) => hasAfterRowTriggers(table))
      )
        await this.#checkAll(unchecked.splice(0));
      for (const event of rowEvents) await fireRowEvent(prediction, event);
      for (const event of statements) await fireStatementEvent(this.prediction, event);
      this.firedStatementTriggers ||= round.some(({ kind }) => kind === 'statement');
    }
    await this.#checkAll(unchecked);
  }

  /** Takes one row and one key at a time, as PostgreSQL does. */
  async oneByOne({ reversed }: { reversed: boolean }): Promise<void> {
    const { prediction } = this;
    const split = (event: Event): Event[] => {
      if (event.kind === 'statement') return [event];
      const { batch } = event;
      const rows = reversed ? batch.rows.toReversed() : batch.rows;
      return rows.map((row) => ({ ...event, batch: { ...batch, rows: [row], splitFrom: batch } }));
    };
    for (let round = this.direct.flatMap((write) => this.#eventsOf(write)); round.length > 0;) {
      const events = round.flatMap(split);
      // All that a round defers is queued before any of the rest runs, and so before what its triggers defer.
      for (const event of events)
        if (event.kind === 'rows' && this.#defersAny(event.batch)) await this.#takeRow(event, 'deferred');
      round = [];
      for (const event of events) {
        if (event.kind === 'statement') await fireStatementEvent(prediction, event);
        else round.push(...(await this.#takeRow(event, 'immediate')));
      }
    }
  }

  #defersAny({ table: { triggers, indexes, incoming, outgoing } }: PredictedBatch): boolean {
    return [...triggers, ...indexes, ...incoming, ...outgoing].some((constraint) =>
      this.prediction.deferred.isDeferred(constraint),
    );
  }

  /** Takes one row through those of its triggers, actions and checks that have this timing. Returns their cascades. */
  async #takeRow(event: RowEvent, timing: 'deferred' | 'immediate'): Promise<Event[]> {
    const { prediction } = this;
    const { batch } = event;
    const row = batch.rows[0]!;
    const isDue = (constraint: Deferred['constraint']): boolean =>
      prediction.deferred.isDeferred(constraint) === (timing === 'deferred');
    const fire = (change: Change, test: (trigger: Trigger) => boolean): Promise<void> =>
      fireRowEvent(
        prediction,
        { ...event, batch: { ...batch, rows: [change] } },
        (trigger) => isDue(trigger) && test(trigger),
      );
    const followsForeignKeys = (trigger: Trigger): boolean => !precedesForeignKeys(trigger);

    // A row that moves to another partition is deleted and then inserted, before its old key is acted on.
    const moves = await movesPartition(prediction, batch.table, row);
    if (moves) {
      const inserted = { ...row, before: null };
      await fire({ ...row, after: null }, () => true);
      await fire(inserted, precedesForeignKeys);
      await this.#checkLatest({ ...batch, rows: [inserted] }, isDue);
      await fire(inserted, followsForeignKeys);
    } else await fire(row, precedesForeignKeys);
    const cascades: Event[] = [];
    for (const action of await actionsSetOffBy(prediction, [batch])) {
      if (this.#isPostponed(action) === (timing === 'deferred'))
        cascades.push(...(await this.#runActions(prediction, [action])));
    }
    await this.#checkLatest(batch, isDue);
    if (!moves) await fire(row, followsForeignKeys);
    return cascades;
  }

  #isPostponed({ kind, reference }: ReferentialAction): boolean {
    return kind === 'no action' && this.prediction.deferred.isDeferred(reference.key);
  }

  #eventsOf(write: StoredWrite): Event[] {
    const { transitions, events } = this.#statementTriggers.end(write, write.named);
    return write.batch.rows.length > 0
      ? [{ kind: 'rows', batch: write.batch, transitions }, ...events]
      : events;
  }

  #checkAll(batches: readonly PredictedBatch[]): Promise<void> {
    const inTrigger = this.prediction.origin.triggerDepth > 0;
    return this.#check(batches.flatMap((batch) => lateChecksOf(batch, inTrigger)));
  }

  /** Checks one row. If a cascade has changed it again, its foreign keys are checked with that later change instead. */
  #checkLatest(
    event: PredictedBatch,
    isDue: (constraint: LateCheck['constraint']) => boolean,
  ): Promise<void> {
    const { id, after } = event.rows[0]!;
    const replaced = this.prediction.overlay.get(event.table, id)!.current !== after;
    return this.#check(
      lateChecksOf(event).filter(
        ({ kind, constraint }) => isDue(constraint) && (kind === 'unique' || !replaced),
      ),
    );
  }

  async #runActions(prediction: Prediction, all: readonly ReferentialAction[]): Promise<Event[]> {
    const { checksConstraints } = prediction;
    prediction.bulk?.note(
      'change',
      all.map(({ reference }) => accessName(prediction, reference.child.table)),
    );
    const isPostponed = (action: ReferentialAction): boolean => this.#isPostponed(action);
    await this.#check(all.filter(isPostponed).map(noChildrenLeft));
    const actions = all.filter(
      (action) => changesRows(action.kind) || (checksConstraints && !isPostponed(action)),
    );
    const children = await Promise.all(actions.map((action) => childrenOf(prediction, action)));

    const events: Event[] = [];
    for (const [at, action] of actions.entries()) {
      if (changesRows(action.kind))
        events.push(...this.#eventsOf(await this.#changeChildren(prediction, action, children[at]!)));
    }
    for (const [at, action] of actions.entries()) {
      if (!changesRows(action.kind)) await this.#refuseIfReferenced(action, children[at]!);
    }
    return events;
  }

  async #changeChildren(
    prediction: Prediction,
    action: ReferentialAction,
    children: readonly Child[],
  ): Promise<StoredWrite> {
    const deletes = action.kind === 'cascade' && action.deleted;
    const batch = await applyAction(prediction, action, children);
    // A child that is deleted twice is no overlap: two cascades that delete it end the same in either order.
    const reached = children.filter(
      ({ id }) => !deletes || prediction.overlay.get(batch.table, id)?.current !== null,
    );
    const repeats = reached.length - batch.rows.length + this.#markChanged(batch);
    this.overlaps.set(batch.table.oid, (this.overlaps.get(batch.table.oid) ?? 0) + repeats);
    if (repeats > 0) this.#countReturns(batch);
    this.orderMayMatter ||= repeats > 0 || (action.kind === 'set default' && batch.rows.length > 0);

    const [actions, snapshot] = [[deletes ? 'delete' : 'update'] as const, prediction.overlay.now];
    const inner = insideTrigger(prediction);
    await this.#statementTriggers.begin(inner, { ...batch, actions });
    const stored = await storeRows(inner, batch, { actions, snapshot });
    this.cascades.push(stored.batch);
    // The default may be the key that was just removed. PostgreSQL checks that at once, even for a deferred key.
    if (action.kind === 'set default' && prediction.checksConstraints && batch.rows.length > 0)
      await runLateChecks(prediction, [noChildrenLeft(action)]);
    return stored;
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
    const { prediction } = this;
    if (prediction.checksConstraints) await runLateChecks(prediction, prediction.deferred.postpone(checks));
  }

  #countReturns({ table, rows }: PredictedBatch): void {
    for (const { id } of rows) {
      const key = `${table.oid}:${id}`;
      const count = (this.#returns.get(key) ?? 0) + 1;
      if (count > MAX_RETURNS)
        throw unsupported(`A cascade that changes one row of ${table.name} ${MAX_RETURNS} times`);
      this.#returns.set(key, count);
    }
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

function fireRowEvent(
  prediction: Prediction,
  { batch, transitions }: RowEvent,
  test?: (trigger: Trigger) => boolean,
): Promise<void> {
  return fireAfterTriggers(prediction, batch, (action) => transitions.get(action), test);
}
