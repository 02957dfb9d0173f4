import { inspect } from 'node:util';
import type { EffectEventMap } from '../outbox/effect-events.js';
import type { Execution, Plan } from '../plan/plan.js';
import type { Conflict, Problem } from '../plan/problem.js';
import { outsideScope } from '../scope/context.js';
import { logger } from '../scope/logger.js';

type About<Details> = Readonly<{ caller: string } & Details>;

/** Everything in an event is redacted, as in a response. Only `plan.executed` means that anything was written. */
export interface PlanEventMap extends EffectEventMap {
  'plan.previewed': About<{ plan: Plan }>;
  'plan.approval_requested': About<{ plan: Plan }>;
  /** `caller` is the proposer. The approver is in `plan.approval`. */
  'plan.approved': About<{ plan: Plan }>;
  'plan.executed': About<{ operation: string; execution: Omit<Execution, 'result'> }>;
  /** The plan turned out stale or diverged. */
  'plan.refused': About<{ planId: string; operation: string; problem: Problem }>;
  'plan.revoked': About<{ plan: Plan }>;
  'decision.aborted': About<{ decisionId: string; conflicts: readonly Conflict[] }>;
}

export type PlanEventListener<Type extends keyof PlanEventMap> = (event: PlanEventMap[Type]) => unknown;

/** Events of this instance, at most once. What must not be lost belongs in an `@Effect`. */
export class EventBus {
  readonly #listeners = new Set<
    Readonly<{ type: keyof PlanEventMap; listener: (event: never) => unknown }>
  >();

  /** Returns a function that unsubscribes. */
  on<Type extends keyof PlanEventMap>(type: Type, listener: PlanEventListener<Type>): () => void {
    const entry = { type, listener };
    this.#listeners.add(entry);
    return () => void this.#listeners.delete(entry);
  }

  /** A listener cannot fail the request or alter its answer, and is not awaited. */
  emit<Type extends keyof PlanEventMap>(type: Type, event: PlanEventMap[Type]): void {
    for (const entry of this.#listeners) {
      if (entry.type !== type) continue;
      outsideScope(async () => entry.listener(structuredClone(event) as never)).catch((error: unknown) =>
        logger.error(`A listener for ${type} failed: ${inspect(error, { depth: 0 })}`),
      );
    }
  }
}
