import { refusal, type PlanError } from '../../plan/problem.js';

export function notPlannable(field: string): PlanError {
  const repair = 'Add @Plannable() to the resolver that serves it, or leave it out of the document.';
  return refusal('operation_not_found', `The mutation ${field} is not plannable. Nothing was run.`, repair);
}

export function noMutation(): PlanError {
  const repair = 'Send a query to the GraphQL path itself, without /plan.';
  return refusal('operation_not_found', 'The operation has no mutation to plan. Nothing was run.', repair);
}

export function batched(): PlanError {
  const repair = 'Put the mutations in one document, or preview each request of the batch on its own.';
  return refusal(
    'unsupported_body',
    'A batch of GraphQL requests cannot be previewed. Nothing was run.',
    repair,
  );
}

export function replaced(field: string): PlanError {
  const detail = `The schema serves the mutation ${field} without its @Plannable resolver. Nothing was changed.`;
  return refusal(
    'operation_not_found',
    detail,
    'Let the transform call that resolver, or leave the mutation out.',
  );
}
