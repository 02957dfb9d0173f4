import { isServed, type AppOperation } from '../../nest/discovery/operations.js';
import { override } from '../override.js';

/** Runs `send` as if these operations took direct calls. */
export async function withDirectCalls<T>(
  operations: readonly AppOperation[],
  send: () => Promise<T>,
): Promise<T> {
  const undoings = operations.map(allowDirectCalls);
  return send().finally(() => undoings.forEach((undo) => undo()));
}

function allowDirectCalls(operation: AppOperation): () => void {
  const { options, component, method } = operation;
  const { holder } = component;
  // A route's or a mutation's option is read for each request. A provider's method is hidden behind one that refuses.
  return isServed(operation)
    ? override(options, 'direct', true)
    : override(holder, method, (Object.getPrototypeOf(holder) as typeof holder)[method] ?? holder[method]);
}
