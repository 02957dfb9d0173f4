import { isServed, type AppOperation } from '../../nest/discovery/operations.js';
import { override } from '../override.js';

/** Runs `send` as if an operation took direct calls. */
export async function withDirectCalls<T>(operation: AppOperation, send: () => Promise<T>): Promise<T> {
  const { options, component, method } = operation;
  const { holder } = component;
  // A route's option is read for each request. A provider's method is hidden behind one that refuses.
  const undo = isServed(operation)
    ? override(options, 'direct', true)
    : override(holder, method, (Object.getPrototypeOf(holder) as typeof holder)[method] ?? holder[method]);
  return send().finally(undo);
}
