import type { ChangeSet } from '../../plan/capture.js';
import type { Scope } from '../../scope/scope.js';
import { partsOf } from '../combined-operation.js';
import type { Operation } from '../operation.js';

/** Changes that an operation's approval rule is asked about, with the values that this operation shows. */
export interface ApprovalSubject {
  readonly operation: Operation;
  readonly changes: readonly ChangeSet[];
}

/**
 * In a plan of several steps, each rule is asked about the whole plan and about its own steps. Approval can then not be
 * avoided by splitting a change, by undoing it in a later step, or by adding a step that hides its values.
 */
export async function approvalSubjects(
  planned: Operation,
  changes: readonly ChangeSet[],
  { transaction, steps }: Scope,
): Promise<ApprovalSubject[]> {
  const ruled = partsOf(planned).filter(({ options }) => options.approval);
  if (!planned.steps) return ruled.map((operation) => ({ operation, changes }));
  const subjects: ApprovalSubject[] = [];
  for (const operation of ruled) {
    const own = steps.flatMap(({ name, writes }, at) =>
      name === operation.name ? [[writes, steps[at + 1]?.writes]] : [],
    );
    for (const [from, to] of [[], ...own])
      subjects.push({ operation, changes: await transaction.changes(operation.viewOf, from, to) });
  }
  return subjects;
}
