import { GuardsConsumer } from '@nestjs/core/guards/guards-consumer.js';
import { patch } from '../adapters/patch.js';

// A guard can refuse a request, but cannot excuse it from the other guards, or change how they run. So that is done where
// Nest runs them all. The keys are global symbols, since another copy of this package may have made the patch.

const HOOK = Symbol.for('nestjs-plannable.guard-hook');

/** A method of one of the library's controllers: `(request, handler)` resolves to true if no guard is to run. */
export const NEEDS_NO_GUARDS = Symbol.for('nestjs-plannable.needs-no-guards');

type Arguments = readonly unknown[];

/** Decides in the place of a handler's guards. `ask` runs them, on the handler's arguments or on others. */
export type GuardHook = (ask: (args: Arguments) => Promise<boolean>, args: Arguments) => Promise<boolean>;

type TryActivate = (
  this: GuardsConsumer,
  guards: unknown,
  args: Arguments,
  controller: { [NEEDS_NO_GUARDS]?: (request: unknown, handler: unknown) => Promise<boolean> } | undefined,
  handler: unknown,
  ...rest: unknown[]
) => Promise<boolean>;

/** Sets the hook for one HTTP request, one GraphQL context, or every call of one controller class. */
export function hookGuards(holder: object, hook: GuardHook): void {
  honourGuardHooks();
  Object.defineProperty(holder, HOOK, { value: hook, configurable: true });
}

export function honourGuardHooks(): void {
  patch<TryActivate>(GuardsConsumer.prototype, 'tryActivate', function (tryActivate, guards, args, ...rest) {
    const [[request, , context], [controller, handler]] = [args, rest];
    const hook = hookOf(request) ?? hookOf(context) ?? hookOf(controller?.constructor);
    const ask = (given: Arguments): Promise<boolean> => tryActivate.call(this, guards, given, ...rest);
    const runGuards = (): Promise<boolean> => (hook ? hook(ask, args) : ask(args));
    const exemption = controller?.[NEEDS_NO_GUARDS]?.(request, handler);
    return exemption ? exemption.then((isExempt) => isExempt || runGuards()) : runGuards();
  });
}

function hookOf(holder: unknown): GuardHook | undefined {
  return Object.getOwnPropertyDescriptor(Object(holder), HOOK)?.value as GuardHook | undefined;
}
