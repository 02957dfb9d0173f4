import type { Capture } from '../plan/capture.js';
import { Matcher } from '../plan/compare/matcher.js';
import { Blocker } from '../plan/issue.js';
import type { Compensation, Database } from '../postgres/index.js';
import { InlineLog, whenKnown, type InlineCalls, type InlineRequest } from '../scope/inline-calls.js';
import { logger } from '../scope/logger.js';
import type { OutboxWorker } from './outbox-worker.js';

/** The inline calls that one execute request has made. They outlive an attempt, so that a retry calls nothing again. */
export class InlineCallLedger {
  readonly #made = new Map<number, { compared: string; result?: unknown; settled: boolean }>();
  #declared = false;

  constructor(
    private readonly database: Database,
    private readonly worker: OutboxWorker,
    private readonly planId: string,
    private readonly planned: Capture,
  ) {}

  /** Records, ahead of an attempt, how to undo the calls that it may make. */
  async declare(): Promise<void> {
    if (this.#compensations.length === 0) return;
    await this.database.intents.declare(this.planId, this.#compensations, { joining: !this.#declared });
    this.#declared = true;
  }

  /** Compensates the calls unless the plan was committed. If this fails, any instance does when the intent is due. */
  async close(): Promise<void> {
    if (!this.#declared) return;
    try {
      if (this.#made.size === 0) await this.database.intents.withdraw(this.planId);
      else await this.worker.compensate(this.planId, this.#compensations);
    } catch (error) {
      logger.warn(`The inline calls of ${this.planId} will be settled later: ${String(error)}`);
    }
  }

  /** A compensation for every planned call that can be undone, whether or not it has been made. */
  get #compensations(): Compensation[] {
    return this.planned.inlineCalls.flatMap(({ type, compensate: target }, at) => {
      if (!target) return [];
      const result = this.#made.get(at)?.result;
      return { type, target, key: this.#keyOf(at), made: this.#made.has(at), result };
    });
  }

  /** Lets one attempt make the planned calls, and no others. */
  forAttempt(): InlineCalls {
    const log = new InlineLog();
    const { calls } = log;
    const call = (request: InlineRequest): unknown => {
      const { type, compared, invoke } = request;
      const matcher = new Matcher(this.planned, { inlineCalls: calls, endedAt: Date.now() });
      const at = this.planned.inlineCalls.findIndex(
        (planned, place) =>
          !calls[place] &&
          planned.type === type &&
          matcher.differences({ cells: [planned.compared] }, [compared]).length === 0,
      );
      if (at < 0) {
        const repair = `Make the handler call ${type} in the same way in every mode, and leave what differs between runs out of its describe option.`;
        const message = `A call of ${type} was not in the plan, so it was not made.`;
        throw new Blocker('effect_not_planned', message, repair);
      }
      const earlier = this.#made.get(at);
      if (earlier && this.#hadOtherTokens(at, earlier.compared, matcher, calls)) {
        const message = `The execution had to start over, and had already called ${type} with a value that it has now made up anew.`;
        throw new Blocker(
          'effect_not_planned',
          message,
          'Preview the request again. To let it start over, make the value in PlanContext.stable().',
        );
      }
      if (!earlier) this.#made.set(at, { compared, settled: false });
      const answer = earlier?.settled ? earlier.result : invoke(this.#keyOf(at));
      const kept = whenKnown(answer, (result) => this.#made.set(at, { compared, result, settled: true }));
      return log.answer(request, kept, at);
    };
    return { calls, call };
  }

  /** Whether an earlier attempt made this call with other made-up values, so that its result is of no use now. */
  #hadOtherTokens(
    at: number,
    compared: string,
    { bindings }: Matcher,
    inlineCalls: Capture['inlineCalls'],
  ): boolean {
    const earlier = new Matcher(this.planned, { inlineCalls, endedAt: Date.now() });
    earlier.differences({ cells: [this.planned.inlineCalls[at]!.compared] }, [compared]);
    return bindings.standIns.some(
      (standIn) =>
        bindings.isMadeUp(standIn) && bindings.realOf(standIn) !== earlier.bindings.realOf(standIn),
    );
  }

  #keyOf(position: number): string {
    return `${this.planId}-inline-${position}`;
  }
}
