import type { EffectRoute, Lease, Outbox, TryResult } from '../postgres/index.js';
import type { LiveCall } from '../scope/effect-log.js';
import type { BackgroundWork } from './background-work.js';
import type { Deliverer } from './deliverer.js';
import { UnorderedDeliveries, type UnorderedSource } from './unordered-deliveries.js';

/** How many plans an instance takes from the backlog at once. Ordered and unordered effects each have this many. */
const CONCURRENT_PLANS = 64;
/** How many unordered calls are under way for one plan, and how many all plans share. Each plan gets at least one. */
const [UNORDERED_PER_PLAN, UNORDERED_IN_ALL] = [16, 64];

/** Decides which effects are under way: a plan's ordered ones in turn, and its unordered ones side by side. */
export class Dispatcher {
  /** The effects that are due and that this app has no method for. They are left to the apps that have one. */
  foreignRoutes: readonly EffectRoute[] = [];
  readonly #unordered = new Map<string, UnorderedDeliveries>();
  #orderedPlans = 0;

  /** `onRetry` is told the milliseconds until each retry that has been recorded. */
  constructor(
    private readonly outbox: Outbox,
    private readonly deliverer: Deliverer,
    private readonly background: BackgroundWork,
    private readonly onRetry: (delay: number) => void,
  ) {}

  /** Delivers a plan that this instance has just queued. Without calls, its effects are compensations. */
  async startNew(planId: string, calls: readonly LiveCall[]): Promise<void> {
    this.deliverer.liveCalls.remember(planId, calls);
    const first = calls.length === 0 ? 0 : calls.findIndex(({ ordered }) => ordered);
    const inOrder = async (): Promise<void> => this.#inOrder(await this.outbox.leaseFirst(planId, first));
    await Promise.all([
      first >= 0 ? this.background.run(inOrder) : undefined,
      calls.some(({ ordered }) => !ordered) ? this.#sideBySide(planId, { isNew: true }) : undefined,
    ]);
  }

  /** Starts on as many ordered effects that are due as there is room for. If that is not all, more follow. */
  async startOrdered(): Promise<void> {
    const room = CONCURRENT_PLANS - this.#orderedPlans;
    if (room <= 0 || this.background.stopped) return;
    this.#orderedPlans += room;
    const leases = await this.outbox
      .leaseOrdered(this.foreignRoutes, room)
      .finally(() => (this.#orderedPlans -= room));
    const plans = leases.map((lease) => this.#inOrder(lease));
    if (leases.length === room) this.#afterAny(plans, () => this.startOrdered());
  }

  /** Starts on the plans that have unordered effects due, as far as there is room. If that is not all, more follow. */
  async startUnordered(): Promise<void> {
    if (this.background.stopped) return;
    const started: Promise<void>[] = [];
    const due = await this.outbox.plansWithUnorderedDue(this.foreignRoutes, 2 * CONCURRENT_PLANS);
    for (const planId of due) {
      if (this.#unordered.has(planId)) this.#unordered.get(planId)!.startOver();
      else if (this.#unordered.size < CONCURRENT_PLANS)
        started.push(this.#sideBySide(planId, { isNew: false }));
    }
    if (due.some((planId) => !this.#unordered.has(planId)))
      this.#afterAny(started, () => this.startUnordered());
  }

  #afterAny(plans: readonly Promise<void>[], work: () => Promise<void>): void {
    if (plans.length > 0) void Promise.race(plans).then(() => this.background.run(work));
  }

  #inOrder(first: Lease | undefined): Promise<void> {
    this.#orderedPlans++;
    return this.background.run(() => this.#deliverFrom(first).finally(() => this.#orderedPlans--));
  }

  async #deliverFrom(first: Lease | undefined): Promise<void> {
    for (let lease = first; lease;) {
      const { planId } = lease;
      const result = await this.deliverer.try(lease);
      if (!result) return;
      lease = await this.outbox.recordOrdered(result);
      if (result.state === 'pending') this.onRetry(result.delay);
      else if (!lease) this.deliverer.liveCalls.forgetAll(planId, { ordered: true });
    }
  }

  #sideBySide(planId: string, { isNew }: { isNew: boolean }): Promise<void> {
    // A poll may have come to a new plan first.
    if (this.#unordered.has(planId)) return Promise.resolve();
    const deliveries = new UnorderedDeliveries(this.#sourceFor(planId), isNew);
    this.#unordered.set(planId, deliveries);
    return this.background.run(async () => {
      await deliveries.run().finally(() => this.#unordered.delete(planId));
      if (isNew && !deliveries.hasRetries) this.deliverer.liveCalls.forgetAll(planId, { ordered: false });
    });
  }

  #sourceFor(planId: string): UnorderedSource {
    const share = (): number => Math.max(1, Math.floor(UNORDERED_IN_ALL / this.#unordered.size));
    return {
      width: () => (this.background.stopped ? 0 : Math.min(UNORDERED_PER_PLAN, share())),
      try: (lease) => this.deliverer.try(lease),
      exchange: async (results: readonly TryResult[], range) => {
        const leases = await this.outbox.exchangeUnordered(planId, results, this.foreignRoutes, range);
        for (const result of results) if (result.state === 'pending') this.onRetry(result.delay);
        return leases;
      },
    };
  }
}
