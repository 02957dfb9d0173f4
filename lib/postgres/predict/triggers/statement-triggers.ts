import { entryOf } from '../../../plan/multimap.js';
import { actionOf } from '../../../plan/net-changes.js';
import type { Action } from '../../../plan/plan.js';
import type { Table } from '../../catalog/table.js';
import type { PredictedBatch, Prediction } from '../prediction.js';
import { triggersFor } from './definitions.js';
import { fire, NO_ROW, whenHolds, type Transition, type TriggerEvent } from './fire.js';

/** A table's `AFTER` statement triggers, waiting in the queue. */
export interface StatementEvent {
  readonly kind: 'statement';
  readonly event: TriggerEvent;
  /** A cascade has changed the table again, and queued them anew. */
  isCancelled: boolean;
}

interface Group extends Transition {
  hasBegun: boolean;
  queued?: StatementEvent | undefined;
}

/** A write to one table, in the order of the actions' `BEFORE` triggers. An upsert has two actions. */
export interface TableWrite {
  readonly table: Table;
  readonly actions: readonly Action[];
  readonly updated?: readonly number[] | undefined;
}

/**
 * The statement triggers of one statement and its cascades. All that they do to a table in one way counts as one
 * statement on it, until a trigger has read its transition tables.
 */
export class StatementTriggers {
  readonly #groups = new Map<string, Group>();

  /** Fires `BEFORE` statement triggers, unless they have fired already. */
  async begin(prediction: Prediction, { table, actions, updated }: TableWrite): Promise<void> {
    for (const action of table.triggers.length > 0 ? actions : []) {
      const group = this.#groupOf(table, action);
      if (!group.hasBegun) await fireAll(prediction, { table, action, updated, rows: NO_ROW }, true);
      group.hasBegun = true;
    }
  }

  /** Adds a write's rows to its transition tables. Returns those, and the events to queue after the rows' own. */
  end(
    { table, actions, updated }: TableWrite,
    { rows, cause }: PredictedBatch,
  ): { transitions: Map<Action, Transition>; events: StatementEvent[] } {
    const [transitions, events]: [Map<Action, Transition>, StatementEvent[]] = [new Map(), []];
    for (const action of table.triggers.length > 0 ? actions.toReversed() : []) {
      const group = this.#groupOf(table, action);
      group.hasBegun = true;
      for (const row of rows) if (actionOf(row) === action) group.rows.push(row);
      transitions.set(action, group);
      if (!table.triggers.some(({ perRow, before, events: on }) => !perRow && !before && on.includes(action)))
        continue;
      if (group.queued) group.queued.isCancelled = true;
      group.queued = {
        kind: 'statement',
        isCancelled: false,
        event: {
          table,
          action,
          updated,
          rows: NO_ROW,
          transition: group,
          isCascade: cause.type === 'cascade',
        },
      };
      events.push(group.queued);
    }
    return { transitions, events };
  }

  #groupOf(table: Table, action: Action): Group {
    const key = `${table.oid} ${action}`;
    if (this.#groups.get(key)?.isClosed) this.#groups.delete(key);
    return entryOf(this.#groups, key, () => ({ rows: [], isClosed: false, hasBegun: false }));
  }
}

export async function fireStatementEvent(
  prediction: Prediction,
  { event, isCancelled }: StatementEvent,
): Promise<void> {
  if (!isCancelled) await fireAll(prediction, event, false);
}

async function fireAll(prediction: Prediction, event: TriggerEvent, before: boolean): Promise<void> {
  for (const trigger of triggersFor(event, (candidate) => !candidate.perRow && candidate.before === before))
    await fire(prediction, trigger, event, await whenHolds(prediction, trigger, event));
}
