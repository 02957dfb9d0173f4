import { AsyncResource } from 'node:async_hooks';
import { once } from 'node:events';
import type { Server } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import type { INestApplication, INestApplicationContext } from '@nestjs/common';
import { HTTP_RUNTIME } from '../http/http-runtime.js';
import type { Runtime, Started } from '../nest/runtime.js';
import { toJson } from '../plan/json.js';
import { Budget } from '../plan/limits.js';
import { Dumper, type Dump } from '../postgres/index.js';
import { comparable } from '../scope/arguments/comparable.js';
import { EffectLog, itemOf } from '../scope/effect-log.js';
import { effectTaps, type EffectTap } from '../scope/effect-tap.js';
import { asDeclaredType } from '../scope/effect.js';
import { InlineLog } from '../scope/inline-calls.js';
import type { ObservedChange } from './difference.js';
import { httpClient, methodClient, type OperationClient, type OperationRequest } from './operation-client.js';

export interface AppUnderTestOptions {
  /** An initialised Nest application. */
  readonly app: INestApplicationContext;
  /** By default `@Effect` methods are replaced by fakes that only record the call. Real ones run after each request. */
  readonly effects?: 'fake' | 'real';
}

export function runtimeOf(app: INestApplicationContext): Runtime {
  return app.get<Runtime>(HTTP_RUNTIME, { strict: false });
}

/** Each app's latest run. Runs take turns, since each rewrites the whole database. */
const latestRuns = new WeakMap<Runtime, Promise<unknown>>();

/** An app under test, with its database and its effects under observation. */
export class AppUnderTest {
  /** The plans that were made, which are erased at the end. */
  readonly planIds = new Set<string>();
  #effects: EffectLog;
  #inline = new InlineLog();
  /** Real effects wait until the step has been dumped, since their own writes and calls are no part of a plan. */
  #held: (() => unknown)[] = [];
  #releasing = false;
  #server: Server | undefined;
  #listening: Promise<unknown> | undefined;
  #current: Dump;

  private constructor(
    private readonly options: AppUnderTestOptions,
    readonly started: Started,
    readonly dumper: Dumper,
    readonly original: Dump,
  ) {
    this.#current = original;
    this.#effects = this.#newLog();
  }

  /** Leaves the database as it found it, whatever `work` does. */
  static async use<T>(
    options: AppUnderTestOptions,
    work: (appUnderTest: AppUnderTest) => Promise<T>,
  ): Promise<T> {
    if (process.env.NODE_ENV === 'production') {
      throw new Error(
        'The harness rewrites every table, so it refuses to run under NODE_ENV=production. Run it on a test database.',
      );
    }
    const runtime = runtimeOf(options.app);
    const start = (): Promise<T> => AppUnderTest.#run(options, runtime, work);
    const run = latestRuns.get(runtime)?.then(start, start) ?? start();
    latestRuns.set(runtime, run);
    return run;
  }

  static async #run<T>(
    options: AppUnderTestOptions,
    runtime: Runtime,
    work: (appUnderTest: AppUnderTest) => Promise<T>,
  ): Promise<T> {
    const started = await runtime.start();
    // Effects that the app already owes must not be swallowed by the fakes.
    await started.services.outboxWorker.idle();
    const dumper = await Dumper.open(started.services.database.pool);
    const appUnderTest = new AppUnderTest(options, started, dumper, await dumper.dump());
    effectTaps.add(appUnderTest.#tap);
    try {
      return await work(appUnderTest);
    } finally {
      await appUnderTest.#close().finally(() => effectTaps.delete(appUnderTest.#tap));
    }
  }

  async clientFor(request: OperationRequest): Promise<OperationClient> {
    const { app } = this.options;
    if ('operation' in request) return methodClient(runtimeOf(app), this.started, request);
    const server = (app as INestApplication<Server>).getHttpServer();
    await (this.#listening ??= this.#listen(app as INestApplication, server));
    return httpClient(server, request);
  }

  async restore(dump: Dump): Promise<void> {
    await this.dumper.restore(dump, this.#current);
    this.#current = dump;
  }

  /** Runs a step, waits for what it left running, and reports what it did. */
  async observe<T>(step: () => Promise<T>): Promise<ObservedChange & { result: T }> {
    const [before, startedAt] = [this.#current, Date.now()];
    this.#effects = this.#newLog();
    this.#inline = new InlineLog();
    this.#held = [];
    const result = await step().finally(() => this.#catchUp());
    const observed = {
      result,
      before,
      after: this.#current,
      effects: this.#effects.sets,
      inlineCalls: this.#inline.calls,
      startedAt,
      endedAt: Date.now(),
    };
    if (this.#held.length > 0) await this.#release();
    return observed;
  }

  async #release(): Promise<void> {
    this.#releasing = true;
    try {
      for (const proceed of this.#held) await proceed();
    } finally {
      await this.#catchUp().finally(() => (this.#releasing = false));
    }
  }

  readonly #tap: EffectTap = {
    covers: (instance, { method }) =>
      this.started.services.app.targets.nameOf(instance, method) !== undefined,
    call: (definition, args, proceed) => {
      if (this.#releasing) return proceed();
      const { type, describe, irreversible, inline } = definition;
      const item = itemOf(
        attempt(() => comparable(args, definition)),
        describe && attempt(() => toJson(describe(...args))),
      );
      this.#effects.add({ type, kind: inline ? 'inline' : 'deferred', cause: null, irreversible }, item);
      const real = this.options.effects === 'real';
      if (inline)
        return this.#inline.answer(
          { type, compared: item.compared, compensate: null },
          real ? proceed() : asDeclaredType(definition, inline.placeholder(...args)),
        );
      if (real) this.#held.push(AsyncResource.bind(proceed));
      return asDeclaredType(definition, undefined);
    },
  };

  #newLog(): EffectLog {
    return new EffectLog(new Budget({ ...this.started.services.limits, effects: Infinity, bytes: Infinity }));
  }

  async #catchUp(): Promise<void> {
    const { outboxWorker, app, limits } = this.started.services;
    const { connectedQueryRunners } = app.dataSource.driver as unknown as {
      connectedQueryRunners: readonly unknown[];
    };
    await outboxWorker.idle();
    const deadline = Date.now() + Math.min(limits.duration, 1000);
    do await setImmediate();
    while (connectedQueryRunners.length > this.#idleRunners && Date.now() < deadline);
    this.#idleRunners = connectedQueryRunners.length;
    this.#current = await this.dumper.dump();
  }

  /** Runners that the app keeps connected for good, which are no reason to wait. */
  #idleRunners = 0;

  async #listen(app: INestApplication, server: Server): Promise<void> {
    await (app.getHttpAdapter().getInstance() as { ready?: () => Promise<unknown> }).ready?.();
    if (server.listening) return;
    this.#server = server;
    await once(server.listen(0, '127.0.0.1'), 'listening');
  }

  async #close(): Promise<void> {
    try {
      await this.#catchUp();
      await this.restore(this.original);
      await this.started.services.database.plans.erase([...this.planIds]);
    } finally {
      if (this.#server) await once(this.#server.close(), 'close');
    }
  }
}

function attempt<T>(describe: () => T): T | string {
  try {
    return describe();
  } catch (error) {
    return `(${String(error)})`;
  }
}
