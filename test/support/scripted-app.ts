import { Controller, Inject, Post, UseGuards } from '@nestjs/common';
import { Plannable, PlanContext, type Plan } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard, startApp, type AppSetup } from './app.js';
import { dump } from './dump.js';

export type Lab = Awaited<ReturnType<typeof startScriptedApp>>;

export type Handler = (dataSource: DataSource, plan: PlanContext) => unknown;

/** An app with one plannable route, `POST /run`, whose handler each test supplies. */
export async function startScriptedApp({ plannable = {}, ...setup }: AppSetup & { plannable? } = {}) {
  let handler: Handler;

  @Controller()
  class LabController {
    constructor(
      @Inject(DataSource) private readonly dataSource: DataSource,
      @Inject(PlanContext) private readonly plan: PlanContext,
    ) {}

    @Post('run')
    @UseGuards(NameGuard)
    @Plannable({ operation: 'run', show: setup.entities, ...plannable })
    async run() {
      return { returned: await handler(this.dataSource, this.plan) };
    }
  }

  const app = await startApp({ ...setup, controllers: [LabController, ...(setup.controllers ?? [])] });
  const { http, dataSource } = app;

  /** Previews a handler, and checks that doing so left no trace. */
  async function preview(given: Handler): Promise<Plan> {
    handler = given;
    const before = await dump(dataSource);
    const { body } = await http.post('/run/plan').expect(200);
    expect(await dump(dataSource)).toEqual(before);
    return body;
  }

  const execute = (plan: Plan) => http.post(`/plans/${plan.plan_id}/execute`);

  return {
    ...app,
    preview,
    execute,

    /** Empties the `public` schema, and runs these statements. */
    async reset(sql = '') {
      await dataSource.query(
        'DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE EXTENSION IF NOT EXISTS "uuid-ossp"',
      );
      await dataSource.synchronize();
      if (sql) await dataSource.query(sql);
    },

    /** Previews and executes a handler. The execution must succeed, which it does only if it equals the plan. */
    async run(given: Handler) {
      const plan = await preview(given);
      expect(plan.validation.filter((issue) => issue.blocks_execution)).toEqual([]);
      const { status, body } = await execute(plan);
      expect({ status, problem: body.code && body }).toEqual({ status: 200, problem: undefined });
      return { plan, execution: body, returned: body.result.body.returned };
    },

    use(given: Handler) {
      handler = given;
    },

    /** Calls a handler with no plan. */
    direct(given: Handler) {
      handler = given;
      return http.post('/run');
    },
  };
}

/** A plan's groups as lines such as `delete on_call x6 (cascade from membership)`. */
export function outline({ changes }: Pick<Plan, 'changes'>): string[] {
  return changes.map(
    ({ action, table, count, cause }) =>
      `${action} ${table} x${count}${cause.type === 'direct' ? '' : ` (${cause.name ?? cause.type} from ${cause.from})`}`,
  );
}

export function blockers({ validation }: Plan): string[] {
  return validation.filter((issue) => issue.blocks_execution).map((issue) => issue.code);
}
