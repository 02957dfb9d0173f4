import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { CACHE_MANAGER, CacheModule } from '@nestjs/cache-manager';
import { Controller, Inject, Injectable, Post, Scope, UseGuards } from '@nestjs/common';
import { createObserveModule } from '@nestjs/observe';
import { getRepositoryToken } from '@nestjs/typeorm';
import { Effect, Plannable, Planner, Source } from 'nestjs-plannable';
import pLimit from 'p-limit';
import { Column, DataSource, Entity, EntityManager, PrimaryGeneratedColumn } from 'typeorm';
import { add, startBlog } from '../http/graphql/blog-app.js';
import { NameGuard } from '../support/app.js';
import { blockers, outline, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { until } from '../support/until.js';

@Entity('note')
class Note {
  @PrimaryGeneratedColumn() id: number;
  @Column('text') text: string;
}

const sent: string[] = [];
let rate = 1;

@Injectable()
class Mailer {
  readonly #from = 'desk';

  @Effect({ type: 'mail_sent' })
  async send(to: string): Promise<void> {
    sent.push(`${this.#from} to ${to}`);
  }

  @Source({ name: 'rate', version: (result) => result })
  async rate(): Promise<number> {
    return rate;
  }
}

@Injectable({ scope: Scope.TRANSIENT })
class Greeter {
  name = 'nobody';

  constructor(@Inject(Mailer) private readonly mailer: Mailer) {}

  @Effect()
  async greet(): Promise<void> {
    await this.mailer.send(this.name);
  }
}

class Pager {
  readonly #tone = 'beep';

  async page(): Promise<void> {
    sent.push(this.#tone);
  }
}

@Injectable()
class Notes {
  count = 0;
  readonly seen = new Set<string>();
  declare last: string;

  constructor(
    @Inject(DataSource) private readonly dataSource: DataSource,
    @Inject('LOG') readonly log: string[],
    @Inject('LIMIT') readonly limit: ReturnType<typeof pLimit>,
    @Inject(Greeter) readonly greeter: Greeter,
  ) {}

  remember(text: string): void {
    this.count++;
    this.last = text;
    this.seen.add(text);
    this.log.push(text);
  }

  @Plannable({ operation: 'add_note' })
  async add(text: string) {
    return (await this.dataSource.transaction((manager) => manager.save(Note, { text }))).text;
  }
}

@Controller({ scope: Scope.REQUEST })
@UseGuards(NameGuard)
class ScopedController {
  constructor(@Inject(Notes) private readonly notes: Notes) {}

  @Post('scoped')
  @Plannable()
  add() {
    return this.notes.add('scoped');
  }
}

@Controller()
class UnguardedController {
  @Post('unguarded')
  @Plannable({ authorize: () => false })
  refused() {}
}

/** What reaches the collector that stands in for the vendor's. */
const telemetry: string[] = [];
const collector = createServer((request, response) => {
  void buffer(request).then((batch) => {
    telemetry.push(gunzipSync(batch).toString());
    response.end('{}');
  });
});
beforeAll(() => once(collector.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => collector.close().closeAllConnections());

const INSTRUMENTATIONS = {
  '@nestjs/observe': () => {
    const { ObserveModule, ObserveInstrument } = createObserveModule();
    const endpoint = `http://127.0.0.1:${(collector.address() as AddressInfo).port}`;
    const options = { appKey: 'key', appSecret: 'secret', serviceId: 'notes', endpoint, flushInterval: 1000 };
    return { imports: [ObserveModule.forRoot(options)], instrument: ObserveInstrument };
  },
  'two layers of proxies with no traps': () => {
    const wraps = (value) => value instanceof DataSource || value instanceof Notes || Array.isArray(value);
    const instanceDecorator = (value) => (wraps(value) ? new Proxy(new Proxy(value, {}), {}) : value);
    return { imports: [], instrument: { instanceDecorator } };
  },
};

describe.each(Object.keys(INSTRUMENTATIONS))('providers that are wrapped by %s', (name) => {
  let lab: Lab;
  let notes: Notes;

  beforeAll(async () => {
    const { imports, instrument } = INSTRUMENTATIONS[name]();
    lab = await startScriptedApp({
      entities: [Note],
      imports: [...imports, CacheModule.register()],
      instrument,
      controllers: [ScopedController],
      providers: [
        Mailer,
        Greeter,
        Notes,
        { provide: Pager, useFactory: () => new Pager() },
        { provide: 'LOG', useValue: [] },
        { provide: 'LIMIT', useValue: pLimit(1) },
        { provide: 'SAME', useFactory: (dataSource) => dataSource, inject: [DataSource] },
      ],
      options: { effects: [{ provider: Pager, methods: ['page'] }] },
    });
    notes = lab.app.get(Notes);
  });
  afterAll(() => lab.close());
  beforeEach(() => void (sent.length = 0));

  it('plans a write through the data source, its manager, a repository and a second token', async () => {
    const { plan } = await lab.run(async (dataSource) => {
      await dataSource.query(`INSERT INTO note (text) VALUES ('raw')`);
      await dataSource.transaction((manager) => manager.insert(Note, { text: 'in a transaction' }));
      await lab.app.get(EntityManager).insert(Note, { text: 'manager' });
      await lab.app.get(getRepositoryToken(Note)).save({ text: 'repository' });
      await lab.app.get('SAME').createQueryBuilder().insert().into(Note).values({ text: 'same' }).execute();
    });
    expect(outline(plan)).toEqual(['insert note x5']);
    expect(plan.assumptions).toEqual([]);
  });

  it('delivers the effects of providers with #private fields, of listed ones and of transient ones', async () => {
    const plan = await lab.preview(async () => {
      await lab.app.get(Mailer).send('ada');
      await lab.app.get(Pager).page();
      notes.greeter.name = 'grace';
      await notes.greeter.greet();
    });
    expect([blockers(plan), sent]).toEqual([[], []]);
    await lab.execute(plan).expect(200);
    await until(() => sent.length === 3);
    expect(sent).toEqual(['desk to ada', 'beep', 'desk to grace']);
  });

  it('refuses a plan whose source has changed', async () => {
    const plan = await lab.preview(() => lab.app.get(Mailer).rate());
    expect(blockers(plan)).toEqual([]);
    rate++;
    await lab.execute(plan).expect(409);
  });

  it('plans a route of a request-scoped controller', async () => {
    const { body: plan } = await lab.http.post('/scoped/plan').expect(200);
    expect(outline(plan)).toEqual(['insert note x1']);
    await lab.execute(plan).expect(200);
  });

  it("plans a provider's method", async () => {
    const planner: Planner = lab.app.get(Planner);
    const plan = await planner.preview('add_note', ['method'], { caller: 'ada' });
    expect(outline(plan)).toEqual(['insert note x1']);
    expect((await planner.execute(plan.plan_id, { caller: 'ada' })).result!.body).toBe('method');
  });

  it('keeps a preview out of fields, an injected array and the cache', async () => {
    const cache = lab.app.get(CACHE_MANAGER);
    const state = async () => [
      notes.count,
      notes.last,
      [...notes.seen],
      [...notes.log],
      await cache.get('last'),
    ];
    const plan = await lab.preview(async () => {
      notes.remember('a');
      await cache.set('last', 'a');
    });
    expect(await state()).toEqual([0, undefined, [], [], undefined]);
    await lab.execute(plan).expect(200);
    expect(await state()).toEqual([1, 'a', ['a'], ['a'], 'a']);
  });

  it("runs a job of an injected limiter in its own request's context", async () => {
    let release = () => {};
    const first = notes.limit(() => new Promise<void>((resolve) => (release = resolve)));
    const plan = await lab.preview(async (dataSource) => {
      const job = notes.limit(() => dataSource.manager.insert(Note, { text: 'queued' }));
      release();
      await job;
    });
    await first;
    expect(outline(plan)).toEqual(['insert note x1']);
  });

  if (name === '@nestjs/observe') {
    it("ends the trace of a preview's replay, with its provider calls in it", async () => {
      await lab.preview(() => lab.app.get(getRepositoryToken(Note)).countBy({ text: 'traced' }));
      await until(() => telemetry.some((batch) => batch.includes('countBy')));
      const traces = telemetry.flatMap((batch) => JSON.parse(batch).snapshots ?? []);
      const replayed = traces.find((trace) => JSON.stringify(trace).includes('countBy'));
      expect(replayed.a).toMatchObject({ ou: '/run', sc: 201 });
    });
  }
});

it('gives @nestjs/observe a span for a replay that is refused short of every provider', async () => {
  const lab = await startScriptedApp({
    ...INSTRUMENTATIONS['@nestjs/observe'](),
    controllers: [UnguardedController],
    options: { caller: () => 'ada' },
  });
  try {
    await lab.http.post('/unguarded/plan').expect(403);
    await until(() => telemetry.some((batch) => batch.includes('"ou":"/unguarded"')));
  } finally {
    await lab.close();
  }
});

it('plans a GraphQL mutation under @nestjs/observe', async () => {
  const blog = await startBlog(INSTRUMENTATIONS['@nestjs/observe']());
  try {
    const before = await blog.reset().then(blog.rows);
    const { body: plan } = await blog.preview(`mutation { a: ${add('Third')} b: ${add('Fourth')} }`);
    expect(plan).toMatchObject({ status: 'ready', validation: [] });
    expect(await blog.rows()).toEqual(before);
    const { body: execution } = await blog.execute(plan).expect(200);
    expect(execution.result.body.data.b.author.posts).toBe(4);
  } finally {
    await blog.close();
  }
});
