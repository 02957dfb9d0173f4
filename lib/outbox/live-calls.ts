import type { QueuedEffect } from '../postgres/index.js';
import type { LiveCall } from '../scope/effect-log.js';

const REMEMBERED_PLANS = 256;

/** The calls of the latest plans that this instance committed and has not finished delivering. */
export class LiveCalls {
  readonly #byPlan = new Map<string, Map<number, LiveCall>>();

  remember(planId: string, calls: readonly LiveCall[]): void {
    if (calls.length > 0) this.#byPlan.set(planId, new Map(calls.entries()));
    if (this.#byPlan.size > REMEMBERED_PLANS) this.#byPlan.delete(this.#byPlan.keys().next().value!);
  }

  get({ planId, position }: QueuedEffect): LiveCall | undefined {
    return this.#byPlan.get(planId)?.get(position);
  }

  forget({ planId, position }: QueuedEffect): void {
    const calls = this.#byPlan.get(planId);
    if (calls?.delete(position) && calls.size === 0) this.#byPlan.delete(planId);
  }

  /** Forgets a plan's ordered or its unordered calls, of which other instances may have delivered some. */
  forgetAll(planId: string, { ordered }: { ordered: boolean }): void {
    const calls = this.#byPlan.get(planId);
    for (const [position, call] of calls ?? []) if (call.ordered === ordered) calls!.delete(position);
    if (calls?.size === 0) this.#byPlan.delete(planId);
  }
}
