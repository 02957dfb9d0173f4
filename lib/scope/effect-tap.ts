import type { EffectDefinition } from './effect.js';

/** Intercepts the real calls of `@Effect` methods, so that a test can see and fake them. */
export interface EffectTap {
  covers(instance: object, definition: EffectDefinition): boolean;
  call(definition: EffectDefinition, args: unknown[], proceed: () => unknown): unknown;
}

const TAPS = Symbol.for('nestjs-plannable.effect-taps');

export const effectTaps = ((globalThis as { [TAPS]?: Set<EffectTap> })[TAPS] ??= new Set());

/** Every real call of an effect goes through here, whether it is direct or a delivery. */
export function perform(
  instance: object,
  definition: EffectDefinition,
  args: unknown[],
  proceed: () => unknown,
): unknown {
  for (const tap of effectTaps)
    if (tap.covers(instance, definition)) return tap.call(definition, args, proceed);
  return proceed();
}
