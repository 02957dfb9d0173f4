import { Controller, Inject, Injectable, Module, NotFoundException, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { TypeOrmModule } from '@nestjs/typeorm';
import { PlanContext, PlanError, Plannable, PlannableModule, Planner } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { SECRET } from '../support/app.js';
import { createDatabase } from '../support/database.js';
import { blockers } from '../support/scripted-app.js';
import { Book, entities, Mailer, SEED, Shelf } from '../support/books-and-shelves.js';

const ada = { caller: 'ada' };
let body: (plan: PlanContext) => unknown;
let app, database, db: DataSource, planner: Planner;

@Injectable()
class ShelvesService {
  constructor(
    @Inject(Mailer) private readonly mailer: Mailer,
    @Inject(PlanContext) private readonly plan: PlanContext,
  ) {}

  @Plannable({ show: [Book], summary: ({ changes }) => `Adds ${changes[0].count} books` })
  async stock(shelfId: number, titles: string[]) {
    if (!(await db.manager.existsBy(Shelf, { id: shelfId }))) throw new NotFoundException('No such shelf.');
    await this.mailer.send('ada');
    return db.manager.save(
      Book,
      titles.map((title) => ({ title, shelfId })),
    );
  }

  @Plannable({ operation: 'run' })
  run() {
    return body(this.plan);
  }
}

@Controller()
class ShelvesController {
  @Post() @Plannable({ operation: 'route' }) route() {}
}

@Module({ providers: [{ provide: 'secret', useValue: SECRET }], exports: ['secret'] })
class SecretModule {}

const preview = (given: typeof body) => ((body = given), planner.preview('run', [], ada));

beforeAll(async () => {
  database = await createDatabase();

  @Module({
    imports: [
      TypeOrmModule.forRoot({ ...database.options, entities, synchronize: true }),
      PlannableModule.forRootAsync({
        imports: [SecretModule],
        inject: ['secret'],
        useFactory: (secret: string) => Promise.resolve({ secret, caller: () => undefined }),
      }),
    ],
    controllers: [ShelvesController],
    providers: [ShelvesService, Mailer],
  })
  class WorkerModule {}

  app = await NestFactory.createApplicationContext(WorkerModule, { logger: false, abortOnError: false });
  [db, planner] = [app.get(DataSource), app.get(Planner)];
  await db.query(SEED);
});
afterAll(async () => {
  await app?.close();
  await database.close();
});

describe('Planner, in an app with no HTTP', () => {
  it('previews a method, and executes it once', async () => {
    const plan = await planner.preview('shelves_stock', [1, ['Ulysses']], ada);
    expect(plan).toMatchObject({ status: 'ready', summary: 'Adds 1 books' });
    expect(await db.manager.count(Book)).toBe(2);
    const execution = await planner.execute(plan.plan_id!, ada);
    expect(execution.result.body).toEqual([{ id: 3, title: 'Ulysses', shelfId: 1 }]);
    expect(await planner.execute(plan.plan_id!, ada)).toEqual({ ...execution, replayed: true });
    expect((await planner.get(plan.plan_id!, ada)).status).toBe('executed');
    expect([await db.manager.count(Book), app.get(Mailer).sent]).toEqual([3, ['ada']]);
  });

  it('throws refusals as PlanError', async () => {
    const id = (await preview(() => 1)).plan_id!;
    await expect(planner.execute(id, { caller: 'eve' })).rejects.toBeInstanceOf(PlanError);
    await expect(planner.get(id, { caller: 'eve' })).rejects.toMatchObject({ code: 'plan_not_found' });
    await expect(planner.get(id, { caller: '' })).rejects.toMatchObject({ code: 'caller_unknown' });
    await planner.revoke(id, ada);
    await expect(planner.execute(id, ada)).rejects.toMatchObject({ code: 'plan_revoked', status: 409 });
  });

  it('asks for the caller when there are no options', async () => {
    // @ts-expect-error The options are required.
    await expect(planner.preview('run', [])).rejects.toMatchObject({ code: 'caller_unknown' });
  });

  it('makes a blocked plan of a 4xx exception, and keeps any other as the cause', async () => {
    expect(blockers(await planner.preview('shelves_stock', [9, []], ada))).toEqual(['not_found']);
    const cause = new Error('broken');
    await expect(preview(() => Promise.reject(cause))).rejects.toMatchObject({
      code: 'preview_failed',
      cause,
    });
  });

  it('runs no route, and lists what it can run', async () => {
    await expect(planner.preview('route', [], ada)).rejects.toThrow('would skip its guards');
    await expect(planner.preview('nothing', [], ada)).rejects.toThrow('Use one of: shelves_stock, run.');
  });

  it('pages a long group', async () => {
    const plan = await planner.preview('shelves_stock', [1, Array.from({ length: 25 }, String)], ada);
    const page = await planner.changes(plan.plan_id!, plan.changes[0].next!, ada);
    expect([page.rows.length, page.next]).toEqual([5, null]);
  });

  it('blocks a plan made inside a plan', async () => {
    expect(blockers(await preview(() => planner.preview('run', [], ada)))).toEqual(['nested_plan']);
  });
});

describe('PlanContext', () => {
  it('tells the mode', async () => {
    const modes: string[] = [];
    await planner.execute((await preview(({ mode }) => modes.push(mode))).plan_id!, ada);
    app.get(ShelvesService).run();
    expect(modes).toEqual(['preview', 'execute', 'direct']);
  });

  it('collects every blocker in a preview, and throws the first in a direct call', async () => {
    const plan = await preview((context) => {
      context.block({ code: 'first', message: 'One.', status: 422 });
      context.block({ code: 'second', message: 'Two.' });
    });
    expect([plan.status, blockers(plan)]).toEqual(['blocked', ['first', 'second']]);
    expect(() => app.get(ShelvesService).run()).toThrow(expect.objectContaining({ status: 422 }));
  });

  it('lists warnings, notes, assumptions and consequences without blocking', async () => {
    const plan = await preview((context) => {
      context.warn({ code: 'careful', message: 'Careful.' });
      context.note({ code: 'aside', message: 'Aside.' });
      context.assume({ dependency: 'tax', message: 'Rates hold.' });
      context.derive('shelf_full', { shelf: 1 }, { cause: 'stock' });
    });
    expect(plan).toMatchObject({
      status: 'ready',
      validation: [
        { severity: 'warning', code: 'careful' },
        { severity: 'info', code: 'aside' },
      ],
      assumptions: [{ dependency: 'tax', message: 'Rates hold.', required: true }],
      effects: [{ type: 'shelf_full', kind: 'derived', cause: 'stock', items: [{ shelf: 1 }] }],
    });
  });

  it('compares consequences at execute', async () => {
    const plan = await preview((context) => context.derive('mode', context.mode));
    await expect(planner.execute(plan.plan_id!, ada)).rejects.toMatchObject({ code: 'plan_diverged' });
  });

  it('reuses a stable value from the preview', async () => {
    const plan = await preview((context) => context.stable('key', () => Promise.resolve(context.mode)));
    expect((await planner.execute(plan.plan_id!, ada)).result.body).toBe('preview');
  });

  it.each([
    [1, []],
    ['W/"1"', []],
    [undefined, []],
    [0, ['version_conflict']],
  ])('checks the revision %p', async (revision, codes) => {
    const shelf = await db.manager.findOneByOrFail(Shelf, { id: 1 });
    expect(blockers(await preview((context) => context.expectRevision(shelf, revision)))).toEqual(codes);
  });
});
