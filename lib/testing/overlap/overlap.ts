import { createHook, type HookCallbacks } from 'node:async_hooks';
import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { poolSizeOf } from '../../adapters/typeorm/data-source.js';
import type { AppUnderTest } from '../app-under-test.js';
import { isInPreview } from '../memory/preview-watch.js';
import type { Response } from '../operation-client.js';
import { override } from '../override.js';
import { interceptStatements } from '../statements.js';
import { StepWork } from '../step-work.js';

/** The `first` request is paused, before the statement at a position or at its timers, while the other is sent. */
export interface Schedule {
  readonly first: 'preview' | 'call';
  readonly at: number | 'timers';
}

export interface Parties {
  readonly preview: () => Promise<unknown>;
  readonly call: () => Promise<Response>;
  /** Milliseconds that the slower of the two takes alone. */
  readonly usualTime: number;
}

interface Timer {
  _onTimeout?: ((...args: unknown[]) => void) | null;
  readonly _repeat?: number | null;
}

export const NO_ANSWER: Response = { status: 0, body: null };

/** Milliseconds without a statement after which the second request is taken to be waiting for the first. */
const QUIET_TIME = 30;
const LONGEST_PAUSE = 250;
const LONGEST_WAIT = 5000;

/** One preview and one real call, interleaved by a schedule. */
export class Overlap {
  /** False if the first request ended without coming to the pause, so that nothing overlapped. */
  hasPaused = false;
  #onPause!: () => void;
  readonly #paused = new Promise<void>((resolve) => (this.#onPause = resolve));
  #resume!: () => void;
  readonly #resumed = new Promise<void>((resolve) => (this.#resume = resolve));
  #isResumed = false;
  #statementsOfFirst = 0;
  #lastActive = 0;

  constructor(
    private readonly app: AppUnderTest,
    private readonly schedule: Schedule,
    private readonly parties: Parties,
  ) {}

  /** Resolves to the real call's response, or to `NO_ANSWER` if it hangs. */
  async run(): Promise<Response> {
    const undos = [this.#pauseAtStatement(), this.#pauseAtTimers(), this.#breakDeadlock()];
    const { preview, call, usualTime } = this.parties;
    const giveUp = new AbortController();
    let response = NO_ANSWER;
    const sendCall = async (): Promise<unknown> => (response = await call());
    const [sendFirst, sendSecond] =
      this.schedule.first === 'preview' ? [preview, sendCall] : [sendCall, preview];
    try {
      const patience = sleep(LONGEST_WAIT + 10 * usualTime, undefined, giveUp).catch(() => undefined);
      const first = sendFirst();
      await Promise.race([this.#paused, first, patience]);
      const second = this.hasPaused || this.schedule.first === 'preview' ? sendSecond() : Promise.resolve();
      const both = Promise.all([first, second]);
      await Promise.race([this.#endedOrWaiting(second), both]);
      this.#release();
      await Promise.race([both, patience]);
      return response;
    } finally {
      giveUp.abort();
      this.#release();
      for (const undo of undos) undo();
    }
  }

  #isFirst(): boolean {
    return this.schedule.first === 'preview' ? isInPreview() : StepWork.isRunning && !isInPreview();
  }

  #pause(): void {
    this.hasPaused = true;
    this.#onPause();
  }

  #release(): void {
    this.#isResumed = true;
    this.#resume();
  }

  async #endedOrWaiting(second: Promise<unknown>): Promise<void> {
    let hasEnded = false;
    const ended = second.catch(() => undefined).then(() => (hasEnded = true));
    const start = (this.#lastActive = performance.now());
    const isOver = (now: number): boolean =>
      now - this.#lastActive > QUIET_TIME || now - start > LONGEST_PAUSE;
    // Time is counted in turns too, since a busy machine may not have run the second request at all.
    for (let turns = 0; !hasEnded && (turns < 10 || !isOver(performance.now())); turns++)
      await Promise.race([ended, sleep(2)]);
  }

  #pauseAtStatement(): () => void {
    return interceptStatements(this.app.services.app.dataSource, async (send) => {
      if (!this.#isResumed && this.#isFirst() && this.#statementsOfFirst++ === this.schedule.at) {
        this.#pause();
        await this.#resumed;
      }
      this.#lastActive = performance.now();
      return send().finally(() => (this.#lastActive = performance.now()));
    });
  }

  /** Puts off the app's own timers, so that the second request comes before a flush, however short its delay. */
  #pauseAtTimers(): () => void {
    if (this.schedule.at !== 'timers') return () => undefined;
    const init = (_id: number, type: string, _trigger: number, timer: Timer): void => {
      if (type !== 'Timeout' || timer._repeat || this.#isResumed || !this.#isFirst()) return;
      const callback = timer._onTimeout!;
      if (!this.app.memory.functions.isApps(callback)) return;
      // It waits on further timers, and not on a promise, because a run stays open for those.
      const fire = (...args: unknown[]): void => {
        if (!this.#isResumed) setTimeout(fire, 1, ...args);
        else if (timer._onTimeout) callback.apply(timer, args);
      };
      timer._onTimeout = fire;
      this.#pause();
    };
    const hook = createHook({ trackPromises: false, init } as HookCallbacks).enable();
    return () => hook.disable();
  }

  /**
   * With one connection, a preview that holds it may wait for a lock whose holder waits for the connection. A short
   * time limit ends that preview, and the real call must come to no harm from this either.
   */
  #breakDeadlock(): () => void {
    const { database, app } = this.app.services;
    if (poolSizeOf(app.dataSource) > 1) return () => undefined;
    const preview = database.preview.bind(database);
    return override(database, 'preview', (operation, maxLag, run) =>
      preview(operation, maxLag, (transaction) => {
        const { limits } = transaction.budget;
        const duration = Math.min(limits.duration, LONGEST_PAUSE + 3 * this.parties.usualTime);
        Object.assign(transaction.budget, { limits: { ...limits, duration } });
        return run(transaction);
      }),
    );
  }
}
