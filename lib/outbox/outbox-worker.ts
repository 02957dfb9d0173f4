import type { EffectCall } from '../plan/capture.js';
import type { Compensation, Database, EffectRoute } from '../postgres/index.js';
import type { LiveCall } from '../scope/effect-log.js';
import type { EffectTargets } from '../scope/targets.js';
import { waitAtMost } from '../scope/wait-at-most.js';
import { BackgroundWork } from './background-work.js';
import { BacklogMonitor } from './backlog-monitor.js';
import { compensationCall } from './compensation-call.js';
import { Deliverer } from './deliverer.js';
import type { DeliveryOptions } from './delivery-options.js';
import { Dispatcher } from './dispatcher.js';
import type { EffectEvents } from './effect-events.js';

const FIRST_DELIVERY_WAIT = 1000;
const SHUTDOWN_WAIT = 5000;
/** An app with no effects polls only to report those that it has no target for, and so this many times less often. */
const IDLE_SLOWDOWN = 60;

/** Delivers effects and compensations at least once. Plans do not wait for each other. */
export class OutboxWorker {
  readonly #background = new BackgroundWork();
  readonly #deliverer: Deliverer;
  readonly #dispatcher: Dispatcher;
  readonly #monitor: BacklogMonitor;
  #lastPoll: Promise<void> = Promise.resolve();
  #nextPoll: Promise<void> | undefined;
  #isAnyDue = false;
  #isCompensating = false;

  constructor(
    private readonly database: Database,
    private readonly targets: EffectTargets,
    private readonly options: DeliveryOptions,
    events: EffectEvents,
  ) {
    const { outbox } = database;
    this.#deliverer = new Deliverer(outbox, targets, options, events, this.#background);
    this.#monitor = new BacklogMonitor(outbox, targets, options, events);
    this.#dispatcher = new Dispatcher(outbox, this.#deliverer, this.#background, (delay) => {
      if (delay < options.pollInterval) this.#background.after(delay + 1, () => void this.poll());
    });
  }

  start(): void {
    if (this.#background.stopped) return;
    const { pollInterval } = this.options;
    const interval = this.targets.delivers
      ? pollInterval
      : Math.min(pollInterval * IDLE_SLOWDOWN, 2 ** 31 - 1);
    if (this.targets.compensates && !this.#isCompensating)
      void this.#background.run(() => this.#compensateAbandoned());
    const round = this.#background.run(async () => {
      await this.poll();
      if (this.#isAnyDue && !this.#background.stopped) await this.#monitor.check();
      else this.#monitor.clear();
    });
    void round.then(() => this.#background.after(interval, () => this.start()));
  }

  /** Gives the calls under way a few seconds to end. What is left stays in the outbox. */
  async stop(): Promise<void> {
    this.#background.stop();
    await waitAtMost(Math.min(SHUTDOWN_WAIT, this.options.lease), this.#background.idle());
    this.#deliverer.abandonAll();
  }

  /** Resolves once no delivery is under way. Retries that are waiting do not count. */
  idle(): Promise<void> {
    return this.#background.idle();
  }

  /** Delivers a plan that has just committed. Resolves when each effect has been tried, but waits only briefly. */
  dispatch(planId: string, calls: readonly LiveCall[]): Promise<void> {
    return waitAtMost(FIRST_DELIVERY_WAIT, this.#dispatcher.startNew(planId, calls));
  }

  /** Starts on whatever is due, without waiting for it. Calls made during one poll share the next. */
  poll(): Promise<void> {
    const previous = this.#lastPoll;
    this.#lastPoll = this.#nextPoll ??= this.#background.run(async () => {
      await previous;
      this.#nextPoll = undefined;
      if (!this.#background.stopped) await this.#startDue();
    });
    return this.#lastPoll;
  }

  /** Undoes a plan's inline calls, unless it was executed. `known` is what the request that made them knows. */
  async compensate(planId: string, known: readonly Compensation[]): Promise<void> {
    if (await this.database.intents.resolve(planId, this.#toCall, known)) await this.dispatch(planId, []);
  }

  async #startDue(): Promise<void> {
    const due = await this.database.outbox.dueRoutes();
    const isOurs = (route: EffectRoute): boolean => this.targets.methodFor(route) !== undefined;
    const ours = due.filter(isOurs);
    this.#isAnyDue = due.length > 0;
    this.#dispatcher.foreignRoutes = due.filter((route) => !isOurs(route));
    if (ours.some(({ ordered }) => ordered)) await this.#dispatcher.startOrdered();
    if (ours.some(({ ordered }) => !ordered)) await this.#dispatcher.startUnordered();
  }

  /** Resolves overdue intents one at a time, so that this never takes more than one connection. */
  async #compensateAbandoned(): Promise<void> {
    const { intents } = this.database;
    this.#isCompensating = true;
    try {
      for (const planId of await intents.overdue()) {
        if (this.#background.stopped) return;
        await this.#background.run(async () => {
          if (await intents.resolveAbandoned(planId, this.#toCall))
            void this.#dispatcher.startNew(planId, []);
        });
      }
    } finally {
      this.#isCompensating = false;
    }
  }

  readonly #toCall = (compensation: Compensation): EffectCall =>
    compensationCall(compensation, this.targets.codec);
}
