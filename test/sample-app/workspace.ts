import { CACHE_MANAGER } from '@nestjs/cache-manager';
import { HttpException } from '@nestjs/common';
import type { Execution, Plan } from 'nestjs-plannable';
import { mkdir, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { DataSource } from 'typeorm';
import { type Answer, ApiClient } from '../../sample-app/api-client.js';
import { AuthService } from '../../sample-app/auth/auth.service.js';
import { SAMPLE_TOKENS, seedIfEmpty } from '../../sample-app/database/seed.js';
import { readMailFolder, type StoredMail } from '../../sample-app/mail/mail-folder.js';
import { type Server, startServer } from '../../sample-app/server.js';
import { Settings } from '../../sample-app/settings.js';
import { type ReceivedWebhook, WebhookReceiver } from '../../sample-app/webhooks/webhook-receiver.js';
import { createDatabase } from '../support/database.js';
import { dump, type Dump } from '../support/dump.js';

export interface Call {
  readonly method: string;
  readonly path: string;
  readonly body: object;
  /** Default: Ada, an admin of team 1. */
  readonly as?: keyof typeof SAMPLE_TOKENS;
  /** What the handler calls, where the route refuses a call without a plan. */
  readonly service?: (app, actor) => Promise<unknown>;
}

/** Everything the app can change, observed from outside the library. */
export interface World {
  readonly database: Dump;
  readonly mails: StoredMail[];
  readonly webhooks: ReceivedWebhook[];
}

/** The sample app, served over HTTP on a database of its own. */
export class Workspace {
  /** In the past, so that a seeded time is never mistaken for one that a request wrote. */
  private readonly seededAt = new Date(Date.now() - 3_600_000);
  private server!: Server;
  private mailDir!: string;
  private storageDir!: string;

  get url(): string {
    return this.server.url;
  }

  get app() {
    return this.server.app;
  }

  get dataSource(): DataSource {
    return this.server.app.get(DataSource);
  }

  async start(env: NodeJS.ProcessEnv): Promise<void> {
    this.mailDir = await mkdtemp(path.join(tmpdir(), 'plannable-mail-'));
    this.storageDir = await mkdtemp(path.join(tmpdir(), 'plannable-objects-'));
    this.server = await startServer(
      new Settings({ ...env, PORT: '0', MAIL_DIR: this.mailDir, STORAGE_DIR: this.storageDir }),
      await createDatabase(),
    );
  }

  async stop(): Promise<void> {
    await this.server.close();
    for (const folder of [this.mailDir, this.storageDir]) await rm(folder, { recursive: true });
  }

  /** Goes back to the very same seed data, with no mail, files, webhooks or cached values. */
  async reset(): Promise<void> {
    await this.dataSource.query('TRUNCATE team RESTART IDENTITY CASCADE');
    await seedIfEmpty(this.dataSource, this.seededAt);
    for (const folder of [this.mailDir, this.storageDir]) {
      await rm(folder, { recursive: true });
      await mkdir(folder);
    }
    await this.server.app.get(CACHE_MANAGER).clear();
    this.server.app.get(WebhookReceiver).received.length = 0;
  }

  async world(): Promise<World> {
    return {
      database: await dump(this.dataSource),
      mails: await readMailFolder(this.mailDir),
      webhooks: [...this.server.app.get(WebhookReceiver).received],
    };
  }

  client(as: Call['as'] = 'ada'): ApiClient {
    return new ApiClient(this.url, SAMPLE_TOKENS[as]);
  }

  call<Body>({ method, path, body, as }: Call): Promise<Answer<Body>> {
    return this.client(as).send(method, path, body);
  }

  /** Does the work with no plan: through the route, or through its service where the route demands one. */
  async direct(call: Call): Promise<Answer<unknown>> {
    if (!call.service) return this.call(call);
    const actor = await this.app.get(AuthService).findActiveUser(SAMPLE_TOKENS[call.as ?? 'ada']);
    try {
      return { status: 200, body: await call.service(this.app, actor) };
    } catch (error) {
      if (!(error instanceof HttpException)) throw error;
      return { status: error.getStatus(), body: error.getResponse() };
    }
  }

  /** Has Iris approve a plan that needs it. */
  async approve({ approval, links }: Plan): Promise<void> {
    if (approval.required) await this.client('iris').expect(200, 'POST', `${links!.self}/approve`);
  }

  /** The plan, with every page of every group. */
  async preview({ method, path, body, as }: Call): Promise<Plan> {
    const client = this.client(as);
    return withAllPages(client, await client.expect<Plan>(200, method, `${path}/plan`, body));
  }

  /** The execution, with every page of every group, once it is approved and its effects are delivered. */
  async execute(plan: Plan): Promise<Execution> {
    await this.approve(plan);
    const client = this.client();
    const execution = await client.expect<Execution>(200, 'POST', `/plans/${plan.plan_id}/execute`);
    await client.waitForDelivery(execution.plan_id);
    return withAllPages(client, execution);
  }
}

/** Serves the app for a test file, and gives each test fresh seed data. */
export function useWorkspace(env: () => NodeJS.ProcessEnv = () => ({})): Workspace {
  const workspace = new Workspace();
  beforeAll(() => workspace.start(env()));
  beforeEach(() => workspace.reset());
  afterAll(() => workspace.stop());
  return workspace;
}

async function withAllPages<T extends Plan | Execution>(client: ApiClient, plan: T): Promise<T> {
  const pages = async <Group extends { next: string | null }>(page: Group): Promise<Group[]> =>
    page.next === null ? [page] : [page, ...(await pages(await client.expect<Group>(200, 'GET', page.next)))];

  const changes = plan.changes.map(async (group) => ({
    ...group,
    rows: (await pages(group)).flatMap(({ rows }) => rows),
  }));
  const effects = plan.effects.map(async (group) => ({
    ...group,
    items: (await pages(group)).flatMap(({ items }) => items),
  }));
  return { ...plan, changes: await Promise.all(changes), effects: await Promise.all(effects) };
}
