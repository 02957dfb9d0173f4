import { entryOf } from '../plan/multimap.js';
import type { Outbox, WaitingEffects } from '../postgres/index.js';
import { logger } from '../scope/logger.js';
import type { EffectTargets } from '../scope/targets.js';
import type { DeliveryOptions } from './delivery-options.js';
import { toEvent, type EffectEvents } from './effect-events.js';

/** Reports effects that are due and that no instance takes. Each is reported once for as long as it waits. */
export class BacklogMonitor {
  #reported = new Set<string>();

  constructor(
    private readonly outbox: Outbox,
    private readonly targets: EffectTargets,
    private readonly options: DeliveryOptions,
    private readonly events: EffectEvents,
  ) {}

  async check(): Promise<void> {
    // Another app that shares the outbox may have the method, and gets two polls in which to take the effect.
    const grace = 2 * this.options.pollInterval;
    const late = (await this.outbox.waitingFor(grace)).filter(
      (effects) => !this.#hasMethod(effects) || effects.waited > grace + this.options.timeout,
    );
    const byMethod = new Map<string, WaitingEffects[]>();
    for (const effects of late) {
      if (!this.#reported.has(keyOf(effects)))
        entryOf(byMethod, `${effects.type} ${effects.target}`, () => []).push(effects);
    }
    this.#reported = new Set(late.map(keyOf));
    for (const plans of byMethod.values()) this.#report(plans);
  }

  /** Call it when nothing is due, so that an effect that falls behind again is reported again. */
  clear(): void {
    this.#reported.clear();
  }

  /** Emits an event for each plan, and logs one line for them all. */
  #report(plans: readonly WaitingEffects[]): void {
    const first = plans[0]!;
    const { type, target, planId, waited } = first;
    const others = plans.reduce((sum, { count }) => sum + count, -1);
    const subject = `The effect ${type} of ${planId}${others > 0 ? `, like ${others} more of its type,` : ''}`;
    const hasMethod = this.#hasMethod(first);
    if (hasMethod) {
      logger.warn(`${subject} is overdue. It has been due for ${waited} ms, and no instance has taken it.`);
    } else {
      logger.error(
        `${subject} has no target in this app, and stays pending. It was stored for ${target}. ` +
          `Give exactly one @Effect method the type that it was stored with, or run an app that has ${target}.`,
      );
    }
    for (const effects of plans) {
      const event = { ...toEvent(effects), count: effects.count };
      if (hasMethod) this.events.emit('effect.overdue', { ...event, reason: 'not_started' });
      else this.events.emit('effect.no_target', { ...event, target });
    }
  }

  #hasMethod(effects: WaitingEffects): boolean {
    return this.targets.methodFor(effects) !== undefined;
  }
}

function keyOf({ planId, type, target, ordered }: WaitingEffects): string {
  return JSON.stringify([planId, type, target, ordered]);
}
