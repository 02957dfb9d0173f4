import { inspect } from 'node:util';
import { idempotencyKeyOf, type Lease, type Outbox, type TryResult } from '../postgres/index.js';
import { outsideScope } from '../scope/context.js';
import { logger } from '../scope/logger.js';
import type { EffectTargets } from '../scope/targets.js';
import { traced } from '../scope/tracing.js';
import type { BackgroundWork } from './background-work.js';
import type { DeliveryOptions } from './delivery-options.js';
import { toEvent, type EffectEvents } from './effect-events.js';
import { LiveCalls } from './live-calls.js';

const LONGEST_BACKOFF = 3_600_000;

/** How one call ended. It is `abandoned` if the app shut down first. */
type Ending = 'delivered' | 'skipped' | 'timed_out' | 'abandoned' | Readonly<{ error: string }>;

/** Makes one try at an effect, within `delivery.timeout`, and decides what becomes of the effect. */
export class Deliverer {
  readonly liveCalls = new LiveCalls();
  /** For each call under way, a function that stops the wait for it. */
  readonly #underWay = new Set<(ending: Ending) => void>();

  constructor(
    private readonly outbox: Outbox,
    private readonly targets: EffectTargets,
    private readonly options: DeliveryOptions,
    private readonly events: EffectEvents,
    private readonly background: BackgroundWork,
  ) {}

  /** Returns what the caller must record. Undefined if the try was abandoned: its lease is then left to run out. */
  async try(lease: Lease): Promise<TryResult | undefined> {
    const method = this.targets.methodFor(lease);
    if (method === undefined || this.background.stopped) return { lease, state: 'untried' };
    const ending = await this.#renewing(lease, this.#callInTime(lease, method));
    if (ending === 'abandoned') return undefined;
    if (ending === 'timed_out') return this.#timedOut(lease);
    if (typeof ending === 'object') return this.#failed(lease, ending.error);
    if (ending === 'delivered') this.events.emit('effect.delivered', toEvent(lease));
    this.liveCalls.forget(lease);
    return { lease, state: ending };
  }

  /** Stops waiting for the calls under way, and renewing their leases. */
  abandonAll(): void {
    for (const end of this.#underWay) end('abandoned');
  }

  /** Keeps the lease while a call lasts. */
  async #renewing(lease: Lease, call: Promise<Ending>): Promise<Ending> {
    let renewal: Promise<unknown> | undefined;
    const renew = (): void => {
      renewal ??= this.background.run(() => this.outbox.renew(lease)).then(() => (renewal = undefined));
    };
    const heartbeat = setInterval(renew, this.options.lease / 3).unref();
    const ending = await call;
    clearInterval(heartbeat);
    // A renewal that landed after the try's result would overwrite the time of the retry.
    await renewal;
    return ending;
  }

  /** Never rejects. A call's error is kept encrypted and never logged, since it may quote the arguments. */
  #callInTime(lease: Lease, method: string): Promise<Ending> {
    return new Promise((resolve) => {
      const abort = new AbortController();
      const end = (ending: Ending): void => {
        clearTimeout(timer);
        this.#underWay.delete(end);
        resolve(ending);
        if (ending === 'timed_out' || ending === 'abandoned') abort.abort();
      };
      const timer = setTimeout(() => end('timed_out'), this.options.timeout).unref();
      this.#underWay.add(end);
      this.#call(lease, method, abort.signal).then(
        (isDelivered) => end(isDelivered ? 'delivered' : 'skipped'),
        (error: unknown) => end({ error: inspect(error, { depth: 0 }) }),
      );
    });
  }

  async #call(lease: Lease, method: string, signal: AbortSignal): Promise<boolean> {
    const { args } = lease;
    if (args === undefined)
      throw new Error('Its arguments were encrypted with a secret that this app does not have.');
    const live = this.liveCalls.get(lease);
    const attributes = {
      'plannable.plan_id': lease.planId,
      'plannable.effect': lease.type,
      'plannable.attempt': lease.attempts,
    };
    const delivery = { idempotencyKey: idempotencyKeyOf(lease), instance: live?.instance, signal };
    const deliver = (): Promise<boolean> =>
      traced('deliver', attributes, () => this.targets.deliver(method, args, delivery));
    return live ? live.resume(() => outsideScope(deliver)) : deliver();
  }

  #timedOut(lease: Lease): TryResult {
    const error = `The call did not end within ${this.options.timeout} ms.`;
    logger.warn(
      `The effect ${lease.type} of ${lease.planId} is overdue. ${error} If it needs longer, raise delivery.timeout.`,
    );
    this.events.emit('effect.overdue', { ...toEvent(lease), count: 1, reason: 'timed_out' });
    return this.#failed(lease, error);
  }

  #failed(lease: Lease, error: string): TryResult {
    const { type, planId, attempts } = lease;
    if (attempts >= this.options.attempts) {
      logger.error(`The effect ${type} of ${planId} failed ${attempts} times, and is now a dead letter.`);
      this.events.emit('effect.dead', toEvent(lease));
      this.liveCalls.forget(lease);
      return { lease, state: 'dead', error };
    }
    const backoff = Math.min(this.options.backoff * 2 ** (attempts - 1), LONGEST_BACKOFF);
    const delay = Math.round(backoff * (0.75 + Math.random() / 2));
    logger.warn(`The effect ${type} of ${planId} failed on attempt ${attempts}. The next is in ${delay} ms.`);
    return { lease, state: 'pending', error, delay };
  }
}
