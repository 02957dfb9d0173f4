import type { PlannableOptions } from '../../lifecycle/operation.js';
import { MethodMetadata } from './method-metadata.js';

export const plannableMethods = new MethodMetadata<PlannableOptions>('plannable');

/**
 * Adds a `/plan` route that previews this one, or makes a provider's method available to `Planner`.
 * The method itself is left as it is.
 */
export function Plannable(options: PlannableOptions = {}): MethodDecorator {
  return (prototype, method) => plannableMethods.set(prototype, String(method), options);
}
