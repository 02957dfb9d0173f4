import { Body, Controller, Inject, Injectable, Post, UseGuards } from '@nestjs/common';
import { Effect, Plannable, PlanContext } from 'nestjs-plannable';
import { Column, DataSource, Entity, PrimaryColumn } from 'typeorm';
import { HTTP_RUNTIME } from '../../lib/http/http-runtime.js';
import { NameGuard, startApp, type AppSetup } from './app.js';
import { hasServer } from './database.js';
import { until } from './until.js';

export const HIDDEN = 'a-hidden-value';

export const describeOnServer = (name: string, body: () => void) =>
  hasServer ? describe(name, body) : describe.skip(`${name} (needs DATABASE_URL)`, body);

@Entity()
export class Letter {
  @PrimaryColumn('text') id: string;
  @Column('text') batch: string;
  @Column('text') password: string;
}

@Injectable()
export class PostRoom {
  sent: { to: string; password: string; key?: string }[] = [];
  onSend = (_to: string): unknown => undefined;
  onHandle = (_dataSource: DataSource): unknown => undefined;

  constructor(@Inject(PlanContext) private readonly plan: PlanContext) {}

  @Effect({ type: 'letter', describe: (to: string) => ({ to }) })
  async send(to: string, password: string): Promise<void> {
    await this.onSend(to);
    this.sent.push({ to, password, key: this.plan.idempotencyKey });
  }
}

@Controller()
@UseGuards(NameGuard)
class LettersController {
  constructor(
    @Inject(DataSource) private readonly dataSource: DataSource,
    @Inject(PostRoom) private readonly room: PostRoom,
  ) {}

  @Post('letters')
  @Plannable({ operation: 'write', show: [Letter] })
  async write(@Body() { batch, count = 1, password }) {
    const earlier = await this.dataSource.manager.findBy(Letter, { batch });
    const letters = Array.from({ length: count }, (_, at) => ({
      id: `${batch}.${earlier.length + at}`,
      batch,
      password,
    }));
    await this.dataSource.manager.insert(Letter, letters);
    await this.room.onHandle(this.dataSource);
    for (const { id } of letters) await this.room.send(id, password);
    return { password };
  }

  @Post('recent')
  @Plannable({ operation: 'recent', show: [Letter], isolation: { class: 'bounded-staleness', maxAge: 1000 } })
  recent(@Body() body) {
    return this.write(body);
  }

  @Post('locked')
  @Plannable({
    operation: 'locked',
    show: [Letter],
    isolation: { class: 'coordinated', locks: () => ['desk'] },
  })
  locked(@Body() body) {
    return this.write(body);
  }
}

export type Office = Awaited<ReturnType<typeof startLettersApp>>;

export const at = (url: string) => ({ options: { type: 'postgres' as const, url }, close: async () => {} });

/** An app that reads a batch of letters, adds to it, and sends each new one. */
export async function startLettersApp(setup: AppSetup = {}) {
  const app = await startApp({
    entities: [Letter],
    controllers: [LettersController],
    providers: [PostRoom],
    ...setup,
    options: { canReserve: () => true, ...setup.options },
  });
  const { http, dataSource } = app;
  const get = async (path: string) => (await http.get(path).expect(200)).body;
  const tryPreview = (batch: string, { count = 1, route = 'letters', headers = {} } = {}) =>
    http.post(`/${route}/plan`).set(headers).send({ batch, count, password: HIDDEN });
  const preview = async (...args: Parameters<typeof tryPreview>) =>
    (await tryPreview(...args).expect(200)).body;
  const execute = (plan) => http.post(plan.links.execute);
  const delivery = async (plan) => (await get(`${plan.links.self}/effects`)).effects[0].delivery;
  const settled = (plan) => until(async () => (await delivery(plan)).pending === 0);

  async function pages(group) {
    return group.next ? [group, ...(await pages(await get(group.next)))] : [group];
  }

  return {
    ...app,
    room: app.app.get(PostRoom) as PostRoom,
    get,
    tryPreview,
    preview,
    execute,
    delivery,
    settled,
    async run(...args: Parameters<typeof tryPreview>) {
      const plan = await preview(...args);
      await execute(plan).expect(200);
      await settled(plan);
      return plan;
    },
    /** All that its caller can read about a plan. */
    async readAll(plan) {
      const [{ changes }, { effects }] = [
        await get(`${plan.links.self}/changes`),
        await get(`${plan.links.self}/effects`),
      ];
      return {
        plan: await get(plan.links.self),
        manifest: await get(plan.links.manifest),
        planned: await Promise.all([...plan.changes, ...plan.effects].map(pages)),
        current: await Promise.all([...changes, ...effects].map(pages)),
      };
    },
    count: (batch: string) => dataSource.manager.countBy(Letter, { batch }),
    sweep: async () => (await app.app.get(HTTP_RUNTIME).start()).sweeper.sweep(),
  };
}

/** Starts offices that are closed after each test, last first. */
export function useLettersApps() {
  const open: Office[] = [];
  afterEach(async () => {
    for (const office of open.splice(0).toReversed()) await office.close();
  });
  return async (setup?: AppSetup) => {
    const office = await startLettersApp(setup);
    let closing;
    const closable = { ...office, close: () => (closing ??= office.close()) };
    open.push(closable);
    return closable;
  };
}

/** Holds whoever calls `wait` until `open`. */
export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  let waiting = 0;
  return { open, wait: () => (waiting++, opened), reached: (count = 1) => until(() => waiting >= count) };
}
