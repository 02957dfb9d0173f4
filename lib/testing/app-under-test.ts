import { AsyncResource } from 'node:async_hooks';
import { once } from 'node:events';
import type { Server } from 'node:http';
import type { INestApplication, INestApplicationContext } from '@nestjs/common';
import { HTTP_RUNTIME } from '../http/http-runtime.js';
import type { Services } from '../lifecycle/services.js';
import type { Runtime, Started } from '../nest/runtime.js';
import { toJson } from '../plan/json.js';
import { Budget } from '../plan/limits.js';
import { Dumper, type Dump } from '../postgres/index.js';
import { comparable } from '../scope/arguments/comparable.js';
import { EffectLog, itemOf } from '../scope/effect-log.js';
import { effectTaps, type EffectTap } from '../scope/effect-tap.js';
import { asDeclaredType } from '../scope/effect.js';
import { InlineLog } from '../scope/inline-calls.js';
import { cacheClearer } from './caches.js';
import type { ObservedChange } from './difference.js';
import { AppMemory } from './memory/app-memory.js';
import { rootsOf } from './memory/roots.js';
import { httpClient, methodClient, type OperationClient, type OperationRequest } from './operation-client.js';
import type { OverlapHistory } from './overlap/disturbance.js';
import { StepWork } from './step-work.js';

export interface AppUnderTestOptions {
  /** An initialised Nest application. */
  readonly app: INestApplicationContext;
  /** By default `@Effect` methods are replaced by fakes that only record the call. Real ones run after each request. */
  readonly effects?: 'fake' | 'real';
  /** The names of variables and fields that a preview may change, such as a counter for metrics. */
  readonly ignoreMemory?: readonly string[];
}

export function runtimeOf(app: INestApplicationContext): Runtime {
  return app.get<Runtime>(HTTP_RUNTIME, { strict: false });
}

/** The latest run on each app. The next one waits for it, since every run rewrites the whole database. */
const latestRuns = new WeakMap<Runtime, Promise<unknown>>();

/** An app under test, with its database and its effects under observation. */
export class AppUnderTest {
  /** The plans that were made, which are erased at the end. */
  readonly planIds = new Set<string>();
  readonly overlaps: OverlapHistory = { sweeps: 0 };
  readonly #clearCaches: () => Promise<void>;
  #memory: AppMemory | undefined;
  #effects: EffectLog;
  #inlineCalls = new InlineLog();
  /** Calls of real effects. They run after the step's dump, since what they write is no part of a plan. */
  #heldEffects: ((work: StepWork) => unknown)[] = [];
  #isRunningHeldEffects = false;
  #server: Server | undefined;
  /** Whether the harness made the server listen, and so must close it. */
  #ownsListener = false;
  #listening: Promise<unknown> | undefined;
  #latestDump: Dump;
  /** How many query runners the app keeps connected permanently. `#settle` does not wait for those. */
  #idleRunners = 0;

  private constructor(
    private readonly options: AppUnderTestOptions,
    readonly started: Started,
    readonly dumper: Dumper,
    readonly original: Dump,
  ) {
    this.#latestDump = original;
    this.#clearCaches = cacheClearer(options.app);
    this.#effects = this.#newLog();
  }

  get services(): Services {
    return this.started.services;
  }

  get memory(): AppMemory {
    if (this.#memory) return this.#memory;
    const { app, ignoreMemory = [] } = this.options;
    const roots = rootsOf(app, this.services.app.dataSource);
    this.#memory = new AppMemory(roots, runtimeOf(app).constructor, ignoreMemory);
    // The first snapshot is slow, so it is taken before any run, whose time is limited.
    this.#memory.snapshot();
    return this.#memory;
  }

  /** Leaves the database as it found it, whatever `work` does. */
  static async use<T>(options: AppUnderTestOptions, work: (app: AppUnderTest) => Promise<T>): Promise<T> {
    if (process.env.NODE_ENV === 'production') {
      throw new Error(
        'The harness rewrites every table, so it refuses to run under NODE_ENV=production. Run it on a test database.',
      );
    }
    const runtime = runtimeOf(options.app);
    const start = async (): Promise<T> => {
      const started = await runtime.start();
      // Effects that are already in the outbox must be delivered for real, before the fakes are installed.
      await started.services.outboxWorker.idle();
      const dumper = await Dumper.open(started.services.database.pool);
      const app = new AppUnderTest(options, started, dumper, await dumper.dump());
      effectTaps.add(app.#tap);
      try {
        return await work(app);
      } finally {
        await app.#close().finally(() => effectTaps.delete(app.#tap));
      }
    };
    const run = latestRuns.get(runtime)?.then(start, start) ?? start();
    latestRuns.set(runtime, run);
    return run;
  }

  async clientFor(request: OperationRequest): Promise<OperationClient> {
    const { app } = this.options;
    if ('operation' in request) return methodClient(runtimeOf(app), this.started, request);
    const server = (app as INestApplication<Server>).getHttpServer();
    await (this.#listening ??= this.#listen(app as INestApplication, server));
    return httpClient(server, request);
  }

  /** Caches are emptied too, since they hold what the replaced rows said. */
  async restore(dump: Dump): Promise<void> {
    await this.#clearCaches();
    await this.dumper.restore(dump, this.#latestDump);
    this.#latestDump = dump;
  }

  /** Runs a step, waits for what it left running, and reports what it did. */
  async observe<T>(step: () => Promise<T>): Promise<ObservedChange & { result: T }> {
    const [before, startedAt] = [this.#latestDump, Date.now()];
    this.#effects = this.#newLog();
    this.#inlineCalls = new InlineLog();
    this.#heldEffects = [];
    const result = await this.#runAndSettle(step);
    const observed = {
      result,
      before,
      after: this.#latestDump,
      effects: this.#effects.sets,
      inlineCalls: this.#inlineCalls.calls,
      startedAt,
      endedAt: Date.now(),
    };
    if (this.#heldEffects.length > 0) await this.#runHeldEffects();
    return observed;
  }

  async #runHeldEffects(): Promise<void> {
    this.#isRunningHeldEffects = true;
    try {
      await this.#runAndSettle(async (work) => {
        for (const proceed of this.#heldEffects) await proceed(work);
      });
    } finally {
      this.#isRunningHeldEffects = false;
    }
  }

  /** Records each call of this app's effects, and then fakes it, makes it or holds it back. */
  readonly #tap: EffectTap = {
    // An effect that is not durable is never looked up by name, so it may be on any object.
    covers: (instance, { method, durable }) =>
      durable === false || this.services.app.targets.nameOf(instance, method) !== undefined,
    call: (definition, args, proceed) => {
      if (this.#isRunningHeldEffects) return proceed();
      const { type, describe, irreversible, inline } = definition;
      const comparableArgs = orErrorText(() => comparable(args, definition));
      const item = itemOf(comparableArgs, describe && orErrorText(() => toJson(describe(...args))));
      this.#effects.add({ type, kind: inline ? 'inline' : 'deferred', cause: null, irreversible }, item);
      const real = this.options.effects === 'real';
      if (inline) {
        const result = real ? proceed() : asDeclaredType(definition, inline.placeholder(...args));
        return this.#inlineCalls.answer({ type, compared: item.compared, compensate: null }, result);
      }
      if (real) this.#heldEffects.push(AsyncResource.bind((work: StepWork) => work.run(proceed)));
      return asDeclaredType(definition, undefined);
    },
  };

  #newLog(): EffectLog {
    return new EffectLog(new Budget({ ...this.services.limits, effects: Infinity, bytes: Infinity }));
  }

  async #runAndSettle<T>(step: (work: StepWork) => Promise<T>): Promise<T> {
    const work = new StepWork(this.#server);
    try {
      return await work.run(() => step(work));
    } finally {
      await this.#settle(work).finally(() => work.stop());
    }
  }

  /** Waits for the outbox and, as long as a run would, for what the step left running. Then dumps the database. */
  async #settle(work: StepWork): Promise<void> {
    const { outboxWorker, app } = this.services;
    const { connectedQueryRunners } = app.dataSource.driver as unknown as {
      connectedQueryRunners: readonly unknown[];
    };
    await outboxWorker.idle();
    await work.finished(() => connectedQueryRunners.length > this.#idleRunners);
    this.#idleRunners = connectedQueryRunners.length;
    this.#latestDump = await this.dumper.dump();
  }

  async #listen(app: INestApplication, server: Server): Promise<void> {
    await (app.getHttpAdapter().getInstance() as { ready?: () => Promise<unknown> }).ready?.();
    this.#server = server;
    if (server.listening) return;
    this.#ownsListener = true;
    await once(server.listen(0, '127.0.0.1'), 'listening');
  }

  async #close(): Promise<void> {
    try {
      await this.#runAndSettle(() => Promise.resolve());
      await this.restore(this.original);
      await this.services.database.plans.erase([...this.planIds]);
    } finally {
      this.#memory?.close();
      if (this.overlaps.isStuck) this.#server?.closeAllConnections();
      if (this.#ownsListener) await once(this.#server!.close(), 'close');
    }
  }
}

function orErrorText<T>(compute: () => T): T | string {
  try {
    return compute();
  } catch (error) {
    return `(${String(error)})`;
  }
}
