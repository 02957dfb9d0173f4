import { entryOf } from '../../plan/multimap.js';
import { partitionRootOf } from '../catalog/partitions.js';
import type { Table } from '../catalog/table.js';
import { isPredicted } from '../wire/errors.js';
import { checkpoint, type Prediction } from './prediction.js';
import { recoverable } from './rewrite/recoverable.js';

/** A failing statement of up to this many rows is taken again row by row, to find the error that comes first. */
export const RETRACED_ROWS = 200;

/** Triggers that were being run side by side have done something that one of them could notice of another. */
export class OrderMatters extends Error {}

/**
 * What the triggers of many rows have touched. Running them side by side gives the same as running them in turn, as
 * long as no table is used in two ways: read by them, appended to by them, or changed by the statement that fires them.
 */
export class BulkAccess {
  readonly #uses = new Map<string, Use>();
  #hasPostponed = false;
  /** The statement that appends to each table. A second one would put its rows after those of all lanes. */
  readonly #appenders = new Map<string, symbol | undefined>();
  #statement: symbol | undefined;

  /** Runs one of a trigger's statements. Those of the functions that it calls count as part of it. */
  inStatement<Result>(run: () => Promise<Result>): Promise<Result> {
    if (this.#statement) return run();
    this.#statement = Symbol();
    return run().finally(() => (this.#statement = undefined));
  }

  /** Tables go by their bare names, as a function's words do. */
  note(use: Use, names: Iterable<string>): void {
    for (const name of names) {
      if (entryOf(this.#uses, name, () => use) !== use) throw new OrderMatters();
      if (use === 'append' && entryOf(this.#appenders, name, () => this.#statement) !== this.#statement)
        throw new OrderMatters();
    }
  }

  /** Deferred triggers are queued row by row. Queuing one trigger's rows together gives that only if there is no other. */
  notePostponed(): void {
    if (this.#hasPostponed) throw new OrderMatters();
    this.#hasPostponed = true;
  }
}

type Use = 'read' | 'append' | 'change';

export function accessName({ catalog }: Prediction, table: Table): string {
  return partitionRootOf(catalog, table).relation.toLowerCase();
}

/** Does work that fires row triggers: for all rows at once if that gives the same, and otherwise for each in turn. */
export async function inBulkOrInTurn<Item, Result>(
  prediction: Prediction,
  items: readonly Item[],
  work: (prediction: Prediction, items: readonly Item[]) => Promise<Result>,
): Promise<Result[]> {
  if (items.length > 1) {
    const undo = checkpoint(prediction);
    const bulk = { ...prediction, bulk: prediction.bulk ?? new BulkAccess() };
    try {
      return [await recoverable(prediction.connection, () => work(bulk, items))];
    } catch (error) {
      if (!(error instanceof OrderMatters || (isPredicted(error) && items.length <= RETRACED_ROWS)))
        throw error;
      undo();
    }
  }
  const results: Result[] = [];
  for (const item of items) results.push(await work(prediction, [item]));
  return results;
}
