import { Body, Controller, Inject, Injectable, Post, UseGuards } from '@nestjs/common';
import { Effect, PlanContext, Plannable, renderPlan } from 'nestjs-plannable';
import { PlannableMcpModule } from 'nestjs-plannable/mcp';
import { Column, DataSource, Entity, PrimaryGeneratedColumn } from 'typeorm';
import { connect } from '../mcp/connect.js';
import { NameGuard, startApp } from '../support/app.js';

@Entity('doc')
class Doc {
  @PrimaryGeneratedColumn() id: number;
  @Column('jsonb', { nullable: true }) data: object;
  @Column('text', { nullable: true }) note: string;
}

/** The same, with its columns listed by name, so that they are shown unchecked. */
@Entity('named')
class Named {
  @PrimaryGeneratedColumn() id: number;
  @Column('json') data: object;
}

@Injectable()
export class Outside {
  readonly received: unknown[] = [];

  @Effect({ type: 'shown', describe: (data) => data })
  async shown(data): Promise<void> {
    this.received.push(data);
  }

  @Effect({ type: 'unshown' })
  async unshown(data): Promise<void> {
    this.received.push(data);
  }

  @Effect({ type: 'inline', inline: { placeholder: (data) => ({ data, id: 'placeholder' }) } })
  async inline(data) {
    return { data, id: 'real' };
  }

  @Effect({ type: 'upload', inline: { placeholder: (name) => `https://example.test/${String(name)}` } })
  async upload(name: string) {
    return `https://example.test/${name}`;
  }
}

export type Work = (tools: { db: DataSource; outside: Outside; plan: PlanContext; body }) => unknown;

export type DocumentsApp = Awaited<ReturnType<typeof startDocumentsApp>>;

/** An app whose one operation, as a route, a tool and a provider's method, does what each test gives it. */
export async function startDocumentsApp(options = {}) {
  let work: Work = () => undefined;
  const show = [Doc, { entity: Named, columns: ['id', 'data'] }];

  @Injectable()
  class Documents {
    constructor(
      @Inject(DataSource) private readonly db: DataSource,
      @Inject(Outside) private readonly outside: Outside,
      @Inject(PlanContext) private readonly plan: PlanContext,
    ) {}

    @Plannable({ operation: 'method', show })
    run(body) {
      return work({ db: this.db, outside: this.outside, plan: this.plan, body });
    }
  }

  @Controller()
  class DocumentsController {
    constructor(@Inject(Documents) private readonly documents: Documents) {}

    @Post('docs')
    @UseGuards(NameGuard)
    @Plannable({ operation: 'route', show })
    run(@Body() body) {
      return this.documents.run(body);
    }
  }

  const app = await startApp({
    entities: [Doc, Named],
    controllers: [DocumentsController],
    providers: [Documents, Outside],
    imports: [PlannableMcpModule.forRoot()],
    configure: (nest) => nest.useBodyParser('json', { limit: '20mb' }),
    options,
  });
  const agent = await connect(`${app.url}/mcp`, 'ada');
  const preview = (json = '{}') => app.http.post('/docs/plan').type('json').send(json);

  /** Reads a plan through every interface, and checks that each of them answers. */
  async function readEverywhere(plan) {
    const { self, manifest } = plan.links;
    const pages = [...plan.changes, ...plan.effects].flatMap(({ next }) => next ?? []);
    for (const path of [self, `${self}/changes`, `${self}/effects`, manifest, ...pages])
      for (const type of ['application/json', 'text/html']) await app.http.get(path).accept(type).expect(200);
    for (const format of ['text', 'markdown'] as const) renderPlan(plan, { format });
    expect((await agent.call('get_plan', { plan_id: plan.plan_id })).isError).toBe(false);
  }

  return {
    ...app,
    agent,
    preview,
    use: (given: Work) => void (work = given),

    /** Previews, reads and executes. */
    async carryOut(json?: string) {
      const { body: plan } = await preview(json).expect(200);
      expect(plan.validation.filter((issue) => issue.blocks_execution)).toEqual([]);
      await readEverywhere(plan);
      const { body: execution } = await app.http.post(plan.links.execute).expect(200);
      renderPlan(execution);
      expect((await agent.call('execute_plan', { plan_id: plan.plan_id })).isError).toBe(false);
      return { plan, execution };
    },

    async close() {
      await agent.client.close();
      await app.close();
    },
  };
}
