import { Effect, PlanEvents } from 'nestjs-plannable';
import { HTTP_RUNTIME } from '../../lib/http/http-runtime.js';
import type { AppSetup } from '../support/app.js';
import { createDatabase } from '../support/database.js';
import { startScriptedApp } from '../support/scripted-app.js';
import { until } from '../support/until.js';

export const never = () => new Promise<void>(() => {});

/**
 * Starts instances that share one database for the length of a test. `providers` maps each token to its methods, and
 * each method to its `@Effect` options. Every call is noted as `Token.method(argument)`.
 */
export function useSenders() {
  let database;
  const open = [];
  beforeEach(async () => (database = await createDatabase()));
  afterEach(async () => {
    for (const close of open.splice(0).toReversed()) await close();
    await database.close();
  });

  return async (providers: Record<string, Record<string, object>>, delivery = {}, setup: AppSetup = {}) => {
    const state = { calls: [], events: [], logs: [], onCall: (_argument): unknown => undefined };
    const senders = Object.entries(providers).map(([token, methods]) => {
      class Sender {}
      Object.defineProperty(Sender, 'name', { value: token });
      for (const [method, options] of Object.entries(methods)) {
        const descriptor = {
          writable: true,
          async value(argument) {
            state.calls.push(`${token}.${method}(${argument})`);
            await state.onCall(argument);
          },
        };
        if (options) Effect(options)(Sender.prototype, method, descriptor);
        Object.defineProperty(Sender.prototype, method, descriptor);
      }
      return { provide: token, useClass: Sender };
    });
    const note = (line) => state.logs.push(String(line));
    const lab = await startScriptedApp({
      ...setup,
      database,
      providers: [...senders, ...(setup.providers ?? [])],
      options: { delivery: { pollInterval: 20, backoff: 1, ...delivery }, ...setup.options },
      logger: { log() {}, warn: note, error: note },
      configure(app) {
        for (const name of ['effect.overdue', 'effect.no_target'])
          app.get(PlanEvents).on(name, (event) => state.events.push({ name, ...event }));
      },
    });
    let closing;
    const close = () => (closing ??= lab.close());
    open.push(close);
    const rows = (plan) =>
      lab.dataSource.query('SELECT * FROM plannable.outbox WHERE plan_id = $1 ORDER BY position', [
        plan.plan_id,
      ]);
    const states = async (plan) => (await rows(plan)).map((row) => row.state);

    return Object.assign(state, {
      ...lab,
      close,
      rows,
      runtime: () => lab.app.get(HTTP_RUNTIME).start(),
      states,
      settled: (plan) => until(async () => !(await states(plan)).includes('pending')),
      makeDue: () =>
        lab.dataSource.query('UPDATE plannable.outbox SET due_at = now() WHERE due_at IS NOT NULL'),
      /** Previews a handler that makes calls such as `Mail.send(ann)`. */
      async plan(calls: string[]) {
        lab.use(async () => {
          for (const call of calls) {
            const [token, method, argument] = call.split(/[.()]/);
            await lab.app.get(token)[method](argument);
          }
        });
        return (await lab.http.post('/run/plan').expect(200)).body;
      },
      async send(calls: string[]) {
        const plan = await this.plan(calls);
        await lab.execute(plan).expect(200);
        return plan;
      },
    });
  };
}
