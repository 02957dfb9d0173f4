import { createHook, executionAsyncResource, type HookCallbacks } from 'node:async_hooks';
import type { Services } from '../../lifecycle/services.js';
import { currentScope } from '../../scope/context.js';
import { override } from '../override.js';
import { interceptStatements } from '../statements.js';
import type { AppMemory, Snapshot } from './app-memory.js';
import { changesBetween, netChanges, watchRewrites, type Change } from './changes.js';

/** What one preview did to the app's memory. */
export interface MemoryUse {
  /** What was different when the run ended, and the entries that it stored again. */
  readonly lasting: readonly Change[];
  /** Every change that was seen on the way, including those that were undone. */
  readonly passing: readonly Change[];
  readonly statements: number;
  /** The positions of the statements at which memory was not as the run had found it. */
  readonly changedAt: readonly number[];
  readonly setsTimers: boolean;
}

type Timer = Readonly<{ _onTimeout?: unknown; _onImmediate?: unknown }>;

/** How often a run's memory is looked at before its statements, and how often before its timers. */
const MOST_CHECKPOINTS = 30;

export const isInPreview = (): boolean => currentScope()?.mode === 'preview';

/** Whether a preview changed something and changed it back, as it does to a lock, a queue or a buffer. */
export function usesSharedMemory({ passing }: MemoryUse): boolean {
  return passing.length > netChanges(passing).length;
}

/** Watches memory from the start of a preview's run to its end, which leaves out middleware and guards. */
export class PreviewWatch {
  readonly #changes: Change[] = [];
  readonly #rewrites: Change[] = [];
  readonly #changedAt: number[] = [];
  readonly #ownTimers = new Set<number>();
  #latest: Snapshot = new Map();
  #statements = 0;
  #timersFired = 0;
  #setsTimers = false;
  #foreignTimer: number | undefined;

  private constructor(
    private readonly memory: AppMemory,
    private readonly atStatements: boolean,
  ) {}

  /** Memory is compared at the end, before each of the run's timers and, with `atStatements`, before its statements. */
  static async during<T>(
    send: () => Promise<T>,
    { database, app }: Services,
    memory: AppMemory,
    atStatements: boolean,
  ): Promise<[T, MemoryUse]> {
    const watch = new PreviewWatch(memory, atStatements);
    const preview = database.preview.bind(database);
    const undos = [
      override(database, 'preview', (operation, maxLag, run) =>
        preview(operation, maxLag, (transaction) => watch.#around(() => run(transaction))),
      ),
      interceptStatements(app.dataSource, (query) => {
        if (isInPreview()) watch.#beforeStatement();
        return query();
      }),
    ];
    const result = await send().finally(() => undos.forEach((undo) => undo()));
    return [result, watch.#use()];
  }

  #use(): MemoryUse {
    return {
      lasting: [...netChanges(this.#changes), ...this.#rewrites],
      passing: this.#changes,
      statements: this.#statements,
      changedAt: this.#changedAt,
      setsTimers: this.#setsTimers,
    };
  }

  async #around<T>(run: () => Promise<T>): Promise<T> {
    this.#latest = this.memory.snapshot();
    const stopWatching = watchRewrites(this.#latest, isInPreview, (change) => this.#rewrites.push(change));
    const hook = createHook(this.#timerCallbacks()).enable();
    try {
      return await run();
    } finally {
      hook.disable();
      stopWatching();
      this.#checkpoint();
    }
  }

  #beforeStatement(): void {
    const position = this.#statements++;
    if (!this.atStatements || position >= MOST_CHECKPOINTS) return;
    this.#checkpoint();
    if (netChanges(this.#changes).length > 0) this.#changedAt.push(position);
  }

  /** A buffer is fullest just before the run's timer flushes it. What anyone else's timer changes is left out. */
  #timerCallbacks(): HookCallbacks {
    const { functions } = this.memory;
    return {
      trackPromises: false,
      init: (id, type, _trigger, { _onTimeout, _onImmediate }: Timer) => {
        if ((type !== 'Timeout' && type !== 'Immediate') || !isInPreview()) return;
        if (type === 'Timeout' || functions.isApps(_onImmediate)) this.#ownTimers.add(id);
        this.#setsTimers ||= functions.isApps(_onTimeout);
      },
      before: (id) => {
        if (this.#ownTimers.has(id)) {
          if (this.#timersFired++ < MOST_CHECKPOINTS) this.#checkpoint();
          return;
        }
        const { _onTimeout: callback } = executionAsyncResource() as Timer;
        if (typeof callback !== 'function' || this.#isInternal(callback)) return;
        this.#checkpoint();
        this.#foreignTimer = id;
      },
      after: (id) => {
        if (id === this.#foreignTimer) this.#latest = this.memory.snapshot();
      },
    } as HookCallbacks;
  }

  /** The library's timers, and those that only resolve a promise, run none of the app's code. */
  #isInternal(callback: { readonly name: string }): boolean {
    const origin = this.memory.functions.originOf(callback);
    return origin === 'library' || (origin === 'built-in' && !callback.name.startsWith('bound '));
  }

  #checkpoint(): void {
    const snapshot = this.memory.snapshot();
    for (const change of changesBetween(this.#latest, snapshot)) this.#changes.push(change);
    this.#latest = snapshot;
  }
}
