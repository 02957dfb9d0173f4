import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Lease, TryResult, UnorderedRange } from '../postgres/index.js';

/** What the deliveries of one plan need from the worker. */
export interface UnorderedSource {
  /** How many of the plan's calls may be under way at this moment. */
  width(): number;
  /** Records these results and leases more of the plan's effects, in one round trip. */
  exchange(results: readonly TryResult[], range: UnorderedRange): Promise<Lease[]>;
  try(lease: Lease): Promise<TryResult | undefined>;
}

/**
 * Delivers one plan's unordered effects side by side. Calls that end while the database is being asked are recorded
 * together in the next round trip, which also leases those that take their places.
 */
export class UnorderedDeliveries {
  /** Whether any effect was left to wait for a retry. */
  hasRetries = false;
  readonly #results: TryResult[] = [];
  #underWay = 0;
  /** The last position that was leased. Undefined once nothing beyond it is due. */
  #after: number | undefined = -1;
  #startsOver = false;
  #wake = (): void => {};

  /** `isNew` is true on the instance that has just committed the plan, which need not wait for it to be due. */
  constructor(
    private readonly source: UnorderedSource,
    private readonly isNew: boolean,
  ) {}

  /** Makes `run` look at the plan from its start again, because a retry has become due. */
  startOver(): void {
    this.#startsOver = true;
    this.#wake();
  }

  /** Resolves when no effect of the plan is due or under way. */
  async run(): Promise<void> {
    for (;;) {
      if (this.#startsOver) [this.#after, this.#startsOver] = [-1, false];
      const limit = this.#after === undefined ? 0 : Math.max(0, this.source.width() - this.#underWay);
      if (limit > 0 || this.#results.length > 0) await this.#exchange(limit);
      else if (this.#underWay === 0) return;
      else await new Promise<void>((resolve) => (this.#wake = resolve));
      // Calls that end in the same turn of the event loop share a round trip.
      await nextTurn();
    }
  }

  async #exchange(limit: number): Promise<void> {
    const range = { after: this.#after ?? -1, limit, isNew: this.isNew };
    const leases = await this.source.exchange(this.#results.splice(0), range);
    if (leases.length < limit) this.#after = undefined;
    else if (limit > 0) this.#after = leases.at(-1)!.position;
    for (const lease of leases) void this.#try(lease);
  }

  async #try(lease: Lease): Promise<void> {
    this.#underWay++;
    const result = await this.source.try(lease);
    this.#underWay--;
    if (result) this.#results.push(result);
    this.hasRetries ||= result?.state === 'pending';
    this.#wake();
  }
}
