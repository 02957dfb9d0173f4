import { problem, type Conflict, type Problem } from '../problem.js';
import type { Redactor } from '../redact/redactor.js';
import type { Mismatch, RowMismatch } from './compare.js';

const MAX_CONFLICTS = 20;

export function stale(conflicts: readonly Conflict[]): Problem {
  const detail = `The plan no longer holds. ${conflicts[0]?.message} Nothing was committed.`;
  const repair = 'Preview the request again, and review the new plan.';
  return problem('plan_stale', detail, repair, conflicts.slice(0, MAX_CONFLICTS));
}

export function diverged(conflicts: readonly Conflict[], repair: string): Problem {
  const detail = `${conflicts[0]?.message} Nothing was committed.`;
  return problem('plan_diverged', detail, repair, conflicts.slice(0, MAX_CONFLICTS));
}

/** For an execution that has an existing value where its preview made one up. */
export function notNew(label: string, handler: string): Problem {
  const message = `The preview made up ${label}, and the execution has a value there that it read or was given.`;
  return diverged([{ resource: label.split('#')[0]!, reason: 'differs', message }], sameInEveryMode(handler));
}

/** Turns mismatches into a refusal that names them and holds no hidden value. */
export function explain(mismatches: readonly Mismatch[], redactor: Redactor, handler: string): Problem {
  const moved = mismatches.filter((mismatch) => mismatch.moved);
  const conflicts = (moved.length > 0 ? moved : mismatches)
    .slice(0, MAX_CONFLICTS)
    .map((mismatch) => conflictOf(mismatch, redactor));
  return moved.length > 0
    ? stale(conflicts)
    : diverged(conflicts, repairOf(mismatches[0]!, redactor, handler));
}

function conflictOf(mismatch: Mismatch, redactor: Redactor): Conflict {
  if (mismatch.kind === 'statement') {
    const message = `A write to ${mismatch.table} now has another outcome.`;
    return { resource: mismatch.table, reason: 'changed', message };
  }
  if (mismatch.kind === 'effect') {
    const { type, planned, observed } = mismatch;
    const how = !planned ? 'was not in the plan' : !observed ? 'did not happen' : 'differed from the plan';
    return { resource: type, reason: 'differs', message: `The effect ${type} ${how}.` };
  }
  return rowConflict(mismatch, redactor);
}

function rowConflict(mismatch: RowMismatch, redactor: Redactor): Conflict {
  const { table, action, row } = mismatch;
  const resource = action === 'insert' ? table.name : redactor.resource(table, row);
  switch (mismatch.kind) {
    case 'missing': {
      const message = `The planned ${action} of ${resource} did not happen.`;
      return { resource, reason: 'disappeared', message };
    }
    case 'unexpected':
      return { resource, reason: 'appeared', message: `The ${action} of ${resource} was not in the plan.` };
    case 'before':
    case 'after': {
      const columns = mismatch.columns.map((position) => table.columns[position]!.name);
      if (mismatch.kind === 'before')
        return { resource, reason: 'changed', columns, message: `${resource} changed after the preview.` };
      const names = columns.map((column) => `${table.name}.${column}`).join(', ');
      const message = `${names} differed between preview and execution.`;
      return { resource, reason: 'differs', columns, message };
    }
  }
}

function repairOf(mismatch: Mismatch, redactor: Redactor, handler: string): string {
  // A value that is unknown already would gain nothing from being volatile.
  if (mismatch.kind === 'after' && !mismatch.columns.some((at) => redactor.isUnknown(mismatch.row[at]))) {
    const paths = mismatch.columns.map((position) => `'${mismatch.table.columns[position]!.path}'`);
    return `If it is random by design, add volatile: [${paths.join(', ')}] to @Plannable on ${handler}.`;
  }
  if (mismatch.kind === 'effect' && mismatch.planned && mismatch.observed) {
    return `Leave what differs from run to run, such as a part of a generated id, out of the describe option of the @Effect ${mismatch.type}.`;
  }
  return sameInEveryMode(handler);
}

function sameInEveryMode(handler: string): string {
  return `Make ${handler} do the same in every mode, and compute random choices with PlanContext.stable().`;
}
