import type { ChangeSet } from '../capture.js';
import { forEachInSteps, type Steps } from '../pacing.js';
import type { ColumnView } from '../table.js';
import type { Place } from './random-tokens.js';

/** One column of one group of changes. */
export interface ColumnPlace extends Place {
  readonly column: ColumnView;
  /** What a plan calls the value of the table's nth changed row: `order#1`, `order#1.token`. */
  readonly label: (ordinal: number) => string;
}

/** Visits each cell that a run has given a new value. `isUnknown` is true if only execution decides it. */
export function* forEachNewValue(
  changes: readonly ChangeSet[],
  visit: (cell: string, place: ColumnPlace, ordinal: number, isUnknown: boolean) => void,
): Steps {
  const counts = new Map<string, number>();
  for (const { table, action, items } of changes) {
    if (action === 'delete') continue;
    const places = table.columns.map((column, position): ColumnPlace => {
      const { name, references } = column;
      const isKey = action === 'insert' && !references && table.key.includes(position);
      return { column, name, isKey, label: (nth) => `${table.name}#${nth}${isKey ? '' : `.${name}`}` };
    });
    const earlier = counts.get(table.name) ?? 0;
    counts.set(table.name, earlier + items.length);
    yield* forEachInSteps(items, ({ before, after, unknown }, at) =>
      after!.forEach((cell, position) => {
        if (cell !== null && cell !== before?.[position])
          visit(cell, places[position]!, earlier + at + 1, unknown?.includes(position) === true);
      }),
    );
  }
}
