import { entryOf } from '../plan/multimap.js';
import { refusal } from '../plan/problem.js';
import type { TableShape, TableView } from '../plan/table.js';
import type { Operation, Step } from './operation.js';

/** What stands between the names in a combined operation's name. No operation's own name may contain it. */
export const NAME_SEPARATOR = ' + ';

/**
 * Makes one operation of several that share a plan. Joining must loosen none of their rules, so whatever reads a rule
 * goes through `stepsOf`, `partsOf` or `namesIn`: the strictest isolation and the shortest ttl apply, and every
 * approval rule is asked. Its `authorize` is the first step's. Whoever runs the steps asks each later one's at its turn.
 */
export function combine(steps: readonly Step[]): Operation {
  const first = steps[0]!.operation;
  if (steps.length === 1) return first;
  const parts = distinctOperations(steps);
  assertSameAudience(parts);
  const { authorize, anonymous = false } = first.options;
  return {
    name: parts.map(({ name }) => name).join(NAME_SEPARATOR),
    handler: parts.map(({ handler }) => handler).join(' and '),
    options: { anonymous, ...(authorize && { authorize }) },
    viewOf: commonView(parts),
    steps,
  };
}

export function stepsOf(held: Step): readonly Step[] {
  return held.operation.steps ?? [held];
}

/** The operations that one is made of, each once. */
export function partsOf(operation: Operation): Operation[] {
  return operation.steps ? distinctOperations(operation.steps) : [operation];
}

/** The names of the operations in a plan, from its `operation`. */
export function namesIn(name: string): string[] {
  return name.split(NAME_SEPARATOR);
}

/** A public operation's plan is anyone's, and keeps from its holder what an owner's plan would show. No plan can be both. */
function assertSameAudience(parts: readonly Operation[]): void {
  const [open, owned] = [true, false].map((is) =>
    parts.find(({ options }) => (options.anonymous ?? false) === is),
  );
  if (!open || !owned) return;
  const detail = `${open.name} is public and ${owned.name} is not, so they cannot share a plan. Nothing was run.`;
  throw refusal('unsupported_body', detail, 'Preview the public operations in a request of their own.');
}

function distinctOperations(steps: readonly Step[]): Operation[] {
  return [...new Set(steps.map(({ operation }) => operation))].toSorted((a, b) => (a.name < b.name ? -1 : 1));
}

/** A column is shown, or its changes ignored, only if all the parts say so. It is volatile if any does. */
function commonView(parts: readonly Operation[]): Operation['viewOf'] {
  const known = new WeakMap<TableShape, TableView>();
  return (table) => entryOf(known, table, () => intersect(parts.map(({ viewOf }) => viewOf(table))));
}

function intersect(views: readonly TableView[]): TableView {
  const first = views[0]!;
  const columns = first.columns.map((column, at) => {
    const each = views.map((view) => view.columns[at]!);
    return {
      ...column,
      shown: each.every(({ shown }) => shown),
      named: each.every(({ named }) => named),
      ignored: each.every(({ ignored }) => ignored),
      volatile: each.some(({ volatile }) => volatile),
    };
  });
  return { ...first, columns, unlisted: views.find(({ unlisted }) => unlisted !== null)?.unlisted ?? null };
}
