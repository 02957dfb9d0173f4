import { idempotencyKeyOf, type QueuedEffect } from '../postgres/index.js';

type EffectEvent = Readonly<{ id: string; planId: string; type: string; attempts: number }>;

/** `count` is how many of the plan's calls of this method are concerned. `id` is that of the first. */
type DelayEvent = EffectEvent & Readonly<{ count: number }>;

export interface EffectEventMap {
  'effect.delivered': EffectEvent;
  'effect.dead': EffectEvent;
  /** A try outlasted `delivery.timeout`, or the effect has been due for that long and no instance has tried it. */
  'effect.overdue': DelayEvent & Readonly<{ reason: 'timed_out' | 'not_started' }>;
  /** The effect is due, and this app has no method for it. `target` is the method that it was stored for. */
  'effect.no_target': DelayEvent & Readonly<{ target: string }>;
}

export interface EffectEvents {
  emit<Type extends keyof EffectEventMap>(type: Type, event: EffectEventMap[Type]): void;
}

export function toEvent(effect: QueuedEffect): EffectEvent {
  const { planId, type, attempts } = effect;
  return { id: idempotencyKeyOf(effect), planId, type, attempts };
}
