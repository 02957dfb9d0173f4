import { Controller, Inject, Injectable, Param, Post, Req, UseGuards } from '@nestjs/common';
import { nanoid } from 'nanoid';
import { Effect, PlanContext, Plannable, type Plan } from 'nestjs-plannable';
import { randomUUID } from 'node:crypto';
import { Column, DataSource, Entity, ManyToOne, PrimaryColumn, PrimaryGeneratedColumn } from 'typeorm';
import { NameGuard, startApp } from '../../support/app.js';

@Entity()
export class Doc {
  @PrimaryColumn('text') id: string;
  @Column('text', { nullable: true }) title: string;
  @Column('text', { nullable: true }) sku: string;
  @Column('text', { nullable: true }) resetToken: string;
  @Column('bytea', { nullable: true }) digest: Buffer;
  @Column('jsonb', { nullable: true }) data;
}

@Entity()
export class Page {
  @PrimaryGeneratedColumn() id: number;
  @Column('text', { nullable: true }) docId: string;
  @ManyToOne(() => Doc) doc: Doc;
  @Column('text', { nullable: true }) text: string;
}

@Injectable()
export class Mail {
  readonly sent: unknown[] = [];
  readonly settings = { template: { id: nanoid() } };

  @Effect({ type: 'mail', describe: (message) => message })
  async send(message: unknown): Promise<void> {
    this.sent.push(message);
  }

  @Effect({ type: 'push' })
  async push(message: unknown): Promise<void> {
    this.sent.push(message);
  }

  @Effect({ type: 'upload', inline: { placeholder: (key) => ({ url: `/files/${String(key)}` }) } })
  async upload(key: string): Promise<{ url: string }> {
    this.sent.push(key);
    return { url: `/files/${key}` };
  }
}

export type Tools = { db: DataSource['manager']; mail: Mail; plan: PlanContext; request };
export type Handler = (tools: Tools) => unknown;

/** An app with one plannable route, `POST /run/:name`, whose handler each test supplies. */
export async function startTokensApp(plannable = {}) {
  let handler: Handler;

  @Injectable()
  class TenantGuard {
    constructor(@Inject(DataSource) private readonly dataSource: DataSource) {}

    async canActivate(context) {
      context.switchToHttp().getRequest().tenant = await this.dataSource.manager.findOneBy(Doc, {
        title: 'tenant',
      });
      return true;
    }
  }

  @Controller()
  class RunController {
    constructor(
      @Inject(DataSource) private readonly dataSource: DataSource,
      @Inject(Mail) private readonly mail: Mail,
      @Inject(PlanContext) private readonly plan: PlanContext,
    ) {}

    @Post('run/:name')
    @UseGuards(NameGuard, TenantGuard)
    @Plannable({ operation: 'run', show: [Doc, Page], ...plannable })
    async run(@Req() request, @Param('name') _name: string) {
      return handler({ db: this.dataSource.manager, mail: this.mail, plan: this.plan, request });
    }
  }

  const app = await startApp({
    entities: [Doc, Page],
    controllers: [RunController],
    providers: [Mail],
    configure: (nest) =>
      nest.use((request, _response, next) => {
        request.id = request.headers['x-request-id'] ??= randomUUID();
        next();
      }),
  });
  const mail: Mail = app.app.get(Mail);
  const use = (given: Handler) => void (handler = given);

  /** Previews a handler, which must give a ready plan, and executes that. */
  async function attempt(given: Handler, { path = '/run/it/plan', body = {}, headers = () => ({}) } = {}) {
    use(given);
    const plan: Plan = (await app.http.post(path).set(headers()).send(body).expect(200)).body;
    expect(plan.validation.filter((issue) => issue.blocks_execution)).toEqual([]);
    const { body: answer } = await app.http.post(`/plans/${plan.plan_id}/execute`).set(headers());
    return { plan, answer, outcome: answer.code ?? 'executed' };
  }

  return {
    ...app,
    db: app.dataSource.manager,
    mail,
    use,
    attempt,
    async run(...args: Parameters<typeof attempt>) {
      const { plan, answer } = await attempt(...args);
      expect(answer.detail).toBeUndefined();
      return { plan, execution: answer };
    },
    async reset() {
      mail.sent.length = 0;
      await app.dataSource.query('DELETE FROM page; DELETE FROM doc');
    },
  };
}
