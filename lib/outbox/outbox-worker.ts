import { inspect } from 'node:util';
import type { EffectCall } from '../plan/capture.js';
import { UnserializableError } from '../plan/plain-data.js';
import {
  idempotencyKeyOf,
  type Compensation,
  type Database,
  type DeliveryState,
  type Lease,
} from '../postgres/index.js';
import type { ArgumentCodec } from '../scope/arguments/argument-codec.js';
import { outsideScope } from '../scope/context.js';
import type { LiveCall } from '../scope/effect-log.js';
import { logger } from '../scope/logger.js';
import type { EffectTargets } from '../scope/targets.js';
import { traced } from '../scope/tracing.js';
import { waitAtMost } from '../scope/wait-at-most.js';

export interface DeliveryOptions {
  /** Tries before an effect becomes a dead letter. Default 16, which spans about two hours. */
  readonly attempts: number;
  /** Milliseconds before the first retry. It doubles each time, up to an hour. Default 250. */
  readonly backoff: number;
  /** Milliseconds between looks for effects that other instances left. Default 1,000. */
  readonly pollInterval: number;
  /** Milliseconds after which an instance that has gone silent loses its effect to another. Default 15,000. */
  readonly lease: number;
}

export const DEFAULT_DELIVERY: DeliveryOptions = {
  attempts: 16,
  backoff: 250,
  pollInterval: 1000,
  lease: 15_000,
};

export type SettledEffect = Readonly<{ id: string; planId: string; type: string; attempts: number }>;

const FIRST_DELIVERY_WAIT = 1000;
const LONGEST_BACKOFF = 3_600_000;
const CONCURRENT_PLANS = 64;
const REMEMBERED_PLANS = 256;

/** Delivers effects at least once, and in order within a plan. Plans do not wait for each other. */
export class OutboxWorker {
  readonly #running = new Set<Promise<void>>();
  readonly #timers = new Set<NodeJS.Timeout>();
  /** The calls of the latest plans that this instance committed and has not finished delivering. */
  readonly #liveCalls = new Map<string, readonly LiveCall[]>();
  #stopped = false;

  constructor(
    private readonly database: Database,
    private readonly targets: EffectTargets,
    private readonly options: DeliveryOptions,
    private readonly onSettled: (state: 'delivered' | 'dead', effect: SettledEffect) => void,
  ) {}

  start(): void {
    if (this.targets.names.length === 0 || this.#stopped) return;
    void Promise.all([this.poll(), this.#compensateAbandoned()]).then(() =>
      this.#after(this.options.pollInterval, () => this.start()),
    );
  }

  /** Lets the calls under way end. What is left stays in the outbox. */
  async stop(): Promise<void> {
    this.#stopped = true;
    for (const timer of this.#timers) clearTimeout(timer);
    await waitAtMost(this.options.lease, Promise.all(this.#running));
  }

  /** Resolves once no delivery is under way. Retries that are waiting do not count. */
  async idle(): Promise<void> {
    while (this.#running.size > 0) await Promise.all(this.#running);
  }

  /** Delivers a plan that has just committed. Resolves when each effect has been tried, but waits only briefly. */
  dispatch(planId: string, calls: readonly LiveCall[]): Promise<void> {
    if (calls.length > 0) this.#liveCalls.set(planId, calls);
    if (this.#liveCalls.size > REMEMBERED_PLANS) this.#liveCalls.delete(this.#liveCalls.keys().next().value!);
    const delivery = this.#track(async () => this.#deliver(await this.database.outbox.leaseFirst(planId)));
    return waitAtMost(FIRST_DELIVERY_WAIT, delivery);
  }

  /** Starts on whatever is due, without waiting for it. */
  poll(): Promise<void> {
    return this.#track(async () => {
      const room = CONCURRENT_PLANS - this.#running.size;
      const leases =
        room > 0 && !this.#stopped ? await this.database.outbox.leaseDue(this.targets.names, room) : [];
      const rounds = leases.map((lease) => this.#track(() => this.#deliver(lease)));
      if (leases.length === room && room > 0) void Promise.race(rounds).then(() => this.poll());
    });
  }

  /** Undoes a plan's inline calls, unless it was executed. `known` is what the request that made them knows. */
  async compensate(planId: string, known?: readonly Compensation[]): Promise<void> {
    const { codec } = this.targets;
    const failed = await this.database.intents.resolve(planId, (call) => toCall(call, codec), known);
    if (failed) await this.dispatch(planId, []);
  }

  #compensateAbandoned(): Promise<void> {
    if (!this.targets.compensates) return Promise.resolve();
    return this.#track(async () => {
      for (const planId of await this.database.intents.overdue()) {
        void this.#track(() => this.compensate(planId));
      }
    });
  }

  async #deliver(first: Lease | undefined): Promise<void> {
    for (let lease = first; lease;) {
      if (this.#stopped) return this.database.outbox.postpone(lease, 0);
      const { state, error } = await this.#attempt(lease);
      if (state === 'dead' && lease.attempts < this.options.attempts) return this.#retryLater(lease, error!);
      if (state === 'dead')
        logger.error(
          `The effect ${lease.type} of ${lease.planId} failed ${lease.attempts} times, and is now a dead letter.`,
        );
      const { planId, type, attempts } = lease;
      if (state === 'dead' || state === 'delivered')
        this.onSettled(state, { id: idempotencyKeyOf(lease), planId, type, attempts });
      lease = await this.database.outbox.finish(lease, state, error);
      if (!lease) this.#liveCalls.delete(planId);
    }
  }

  /** Tries an effect once. Its error is kept encrypted and never logged, since it may quote the arguments. */
  async #attempt(lease: Lease): Promise<{ state: DeliveryState; error?: string }> {
    const live = this.#liveCalls.get(lease.planId)?.[lease.position];
    const renew = (): void =>
      void this.#track(() => this.database.outbox.postpone(lease, this.options.lease));
    const heartbeat = setInterval(renew, this.options.lease / 3).unref();
    try {
      const { args } = lease;
      if (args === undefined)
        throw new Error('Its arguments were encrypted with a secret that this app does not have.');
      const attributes = {
        'plannable.plan_id': lease.planId,
        'plannable.effect': lease.type,
        'plannable.attempt': lease.attempts,
      };
      const deliver = (): Promise<boolean> =>
        traced('deliver', attributes, () =>
          this.targets.deliver(lease.target, args, idempotencyKeyOf(lease), live?.instance),
        );
      const isDelivered = await (live ? live.resume(() => outsideScope(deliver)) : deliver());
      return { state: isDelivered ? 'delivered' : 'skipped' };
    } catch (error) {
      return { state: 'dead', error: inspect(error, { depth: 0 }) };
    } finally {
      clearInterval(heartbeat);
    }
  }

  async #retryLater(lease: Lease, error: string): Promise<void> {
    const backoff = Math.min(this.options.backoff * 2 ** (lease.attempts - 1), LONGEST_BACKOFF);
    const delay = Math.round(backoff * (0.75 + Math.random() / 2));
    logger.warn(
      `The effect ${lease.type} of ${lease.planId} failed on attempt ${lease.attempts}. The next is in ${delay} ms.`,
    );
    await this.database.outbox.postpone(lease, delay, error);
    if (delay < this.options.pollInterval) this.#after(delay + 1, () => void this.poll());
  }

  /** Runs work that `stop` and `idle` wait for. A failure is only logged, since a lease that runs out is retried. */
  #track(work: () => Promise<void>): Promise<void> {
    const round: Promise<void> = outsideScope(work)
      .catch((error: unknown) => logger.warn(`The outbox could not be reached: ${String(error)}`))
      .finally(() => this.#running.delete(round));
    this.#running.add(round);
    return round;
  }

  #after(delay: number, work: () => void): void {
    if (this.#stopped) return;
    const timer = setTimeout(() => {
      this.#timers.delete(timer);
      work();
    }, delay).unref();
    this.#timers.add(timer);
  }
}

function toCall({ type, target, key, result }: Compensation, codec: ArgumentCodec): EffectCall {
  const call = { type: `${type}_compensated`, target };
  try {
    return { ...call, args: codec.encode([key, result]) };
  } catch (error) {
    if (!(error instanceof UnserializableError)) throw error;
    return { ...call, args: codec.encode([key]) };
  }
}
