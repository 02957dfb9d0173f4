import { once } from 'node:events';
import type { Server } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import type { INestApplication, INestApplicationContext } from '@nestjs/common';
import { EffectLog } from '../capture/effect-log.js';
import { effectTaps, type EffectTap } from '../capture/effect-tap.js';
import { GATEWAY_HOLDER } from '../http/gateway.js';
import type { Runtime, Started } from '../nest/runtime.js';
import { toJson } from '../plan/json.js';
import { Budget } from '../plan/limits.js';
import { encode } from '../plan/plain-data.js';
import type { Difference } from './difference.js';
import { httpDoor, methodDoor, type Door, type OperationRequest } from './doors.js';
import { Dumper, type Dump } from './dump.js';

export interface RigOptions {
  /** An initialised Nest application. */
  readonly app: INestApplicationContext;
  /** By default `@Effect` methods are replaced by fakes that only record the call. */
  readonly effects?: 'fake' | 'real';
}

export function runtimeOf(app: INestApplicationContext): Runtime {
  return app.get<Runtime>(GATEWAY_HOLDER, { strict: false });
}

/** An app under test, with its database and its effects under observation. */
export class Rig {
  /** The plans that were made, which are erased at the end. */
  readonly planIds = new Set<string>();
  #effects: EffectLog;
  #server: Server | undefined;
  #listening: Promise<unknown> | undefined;
  #current: Dump;

  private constructor(
    private readonly options: RigOptions,
    readonly started: Started,
    readonly dumper: Dumper,
    readonly original: Dump,
  ) {
    this.#current = original;
    this.#effects = this.#newLog();
  }

  /** Leaves the database as it found it, whatever `work` does. */
  static async use<T>(options: RigOptions, work: (rig: Rig) => Promise<T>): Promise<T> {
    if (process.env.NODE_ENV === 'production') {
      throw new Error(
        'The harness rewrites every table, so it refuses to run under NODE_ENV=production. Run it on a test database.',
      );
    }
    const started = await runtimeOf(options.app).start();
    const dumper = await Dumper.open(started.services.database);
    const rig = new Rig(options, started, dumper, await dumper.dump());
    effectTaps.add(rig.#tap);
    try {
      return await work(rig);
    } finally {
      await rig.#close().finally(() => effectTaps.delete(rig.#tap));
    }
  }

  async doorTo(request: OperationRequest): Promise<Door> {
    const { app } = this.options;
    if ('operation' in request) return methodDoor(runtimeOf(app), this.started, request);
    const server = (app as INestApplication<Server>).getHttpServer();
    await (this.#listening ??= this.#listen(app as INestApplication, server));
    return httpDoor(server, request);
  }

  async restore(dump: Dump): Promise<void> {
    await this.dumper.restore(dump, this.#current);
    this.#current = dump;
  }

  /** Runs a step, waits for what it left running, and reports what it did. */
  async observe<T>(step: () => Promise<T>): Promise<Difference & { result: T }> {
    const [before, startedAt] = [this.#current, Date.now()];
    this.#effects = this.#newLog();
    const result = await step().finally(() => this.#catchUp());
    return {
      result,
      before,
      after: this.#current,
      effects: this.#effects.sets,
      startedAt,
      endedAt: Date.now(),
    };
  }

  readonly #tap: EffectTap = {
    covers: (instance, { method }) => this.started.services.targets.nameOf(instance, method) !== undefined,
    call: ({ type, describe, irreversible, returns }, args, proceed) => {
      const call = { type, target: '', args: attempt(() => encode(args)), invoke: proceed };
      this.#effects.defer(call, irreversible, describe && attempt(() => toJson(describe(...args))));
      if (this.options.effects === 'real') return proceed();
      return returns === 'promise' ? Promise.resolve() : undefined;
    },
  };

  #newLog(): EffectLog {
    return new EffectLog(new Budget({ ...this.started.services.limits, effects: Infinity, bytes: Infinity }));
  }

  async #catchUp(): Promise<void> {
    const { courier, dataSource, limits } = this.started.services;
    const { connectedQueryRunners } = dataSource.driver as unknown as {
      connectedQueryRunners: readonly unknown[];
    };
    await courier.idle();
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
    await this.started.services.plans.erase([...this.planIds]);
    await this.#catchUp();
    await this.restore(this.original);
    if (this.#server) await once(this.#server.close(), 'close');
  }
}

function attempt<T>(describe: () => T): T | string {
  try {
    return describe();
  } catch (error) {
    return `(${String(error)})`;
  }
}
