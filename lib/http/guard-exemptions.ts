import { GuardsConsumer } from '@nestjs/core/guards/guards-consumer.js';
import { patch } from '../adapters/patch.js';

// A guard can refuse a request, but cannot excuse it from the other guards. So the two exemptions are made where
// Nest runs them all. Their keys are global symbols, since another copy of this package may have made the patch.

/** Marks a request that has passed its guards already. */
export const PASSED_GUARDS = Symbol.for('nestjs-plannable.passed-guards');

/** A method of one of the library's controllers: `(request, handler)` resolves to true if no guard is to run. */
export const NEEDS_NO_GUARDS = Symbol.for('nestjs-plannable.needs-no-guards');

type TryActivate = (
  this: GuardsConsumer,
  guards: unknown,
  args: readonly unknown[],
  controller: { [NEEDS_NO_GUARDS]?: (request: unknown, handler: unknown) => Promise<boolean> } | undefined,
  handler: unknown,
  ...rest: unknown[]
) => Promise<boolean>;

export function honourGuardExemptions(): void {
  patch<TryActivate>(GuardsConsumer.prototype, 'tryActivate', function (tryActivate, ...args) {
    const [, [request], controller, handler] = args;
    if (Object.hasOwn(Object(request) as object, PASSED_GUARDS)) return Promise.resolve(true);
    const runGuards = (): Promise<boolean> => tryActivate.apply(this, args);
    const exemption = controller?.[NEEDS_NO_GUARDS]?.(request, handler);
    return exemption ? exemption.then((isExempt) => isExempt || runGuards()) : runGuards();
  });
}
