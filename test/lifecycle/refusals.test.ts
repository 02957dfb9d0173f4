import { ConflictException, Controller, ForbiddenException, Inject, Post, UseGuards } from '@nestjs/common';
import { Plannable } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { NameGuard } from '../support/app.js';
import { hasServer } from '../support/database.js';
import { dump } from '../support/dump.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { Book, entities, Mailer, SEED, Shelf, until } from '../support/books-and-shelves.js';

let allowed: boolean;
let lab: Lab;
let mailer: Mailer;

@Controller()
class ShelvesController {
  constructor(@Inject(DataSource) private readonly db: DataSource) {}

  @Post('guarded')
  @UseGuards(NameGuard, { canActivate: () => allowed })
  @Plannable()
  guarded() {
    return rename(this.db);
  }

  @Post('brief')
  @UseGuards(NameGuard)
  @Plannable({ ttl: 1500 })
  brief() {
    return rename(this.db);
  }

  @Post('open')
  @Plannable()
  open() {
    return rename(this.db);
  }
}

async function rename(db: DataSource) {
  await db.manager.update(Shelf, 1, { name: 'novels' });
  await mailer.send('ada');
}

const statusOf = async (plan) => (await lab.http.get(plan.links.self).expect(200)).body.status;

function expectProblem({ type, status, body }) {
  expect(type).toBe('application/problem+json');
  const text = expect.stringMatching(/\w/);
  expect(body).toMatchObject({ type: text, title: text, status, detail: text, repair: text });
}

/** Checks that the request is refused with this problem, and that it wrote and sent nothing. */
async function expectRefusal(request, status: number, code?: string) {
  const before = (await dump(lab.dataSource)).tables;
  const response = await request;
  expect({ status: response.status, code: response.body.code }).toEqual({ status, code });
  expect(response.headers['cache-control']).toBe('no-store');
  if (code) expectProblem(response);
  expect((await dump(lab.dataSource)).tables).toEqual(before);
  expect(mailer.attempts).toEqual([]);
  return response.body;
}

beforeAll(async () => {
  lab = await startScriptedApp({ entities, providers: [Mailer], controllers: [ShelvesController] });
  mailer = lab.app.get(Mailer);
});
afterAll(() => lab.close());
beforeEach(async () => {
  allowed = true;
  mailer.reset();
  await lab.reset(SEED);
});

describe('who may execute', () => {
  it("treats another caller's plan as one that does not exist", async () => {
    const plan = await lab.preview(rename);
    const { self, execute, manifest } = plan.links!;
    const eve = lab.as('eve');
    const missing = await expectRefusal(eve.get(`/plans/plan_${'0'.repeat(32)}`), 404, 'plan_not_found');
    expect(await expectRefusal(eve.post(execute), 404, 'plan_not_found')).toEqual(missing);
    await expectRefusal(eve.delete(self), 404, 'plan_not_found');
    for (const url of [self, manifest, `${self}/changes`, `${self}/effects`, '/plans/%00'])
      await expectRefusal(eve.get(url), 404, 'plan_not_found');
    await lab.execute(plan).expect(200);
  });

  it('refuses a caller who lost permission, until it is back', async () => {
    const { body: plan } = await lab.http.post('/guarded/plan').expect(200);
    allowed = false;
    await expectRefusal(lab.execute(plan), 403);
    allowed = true;
    await lab.execute(plan).expect(200);
  });

  it("passes on the handler's own 403, and leaves the plan ready", async () => {
    const plan = await lab.preview(async (db) => {
      await rename(db);
      if (!allowed) throw new ForbiddenException();
    });
    allowed = false;
    await expectRefusal(lab.execute(plan), 403);
    expect(await statusOf(plan)).toBe('ready');
  });

  it('makes no plan for a caller that it cannot identify', async () => {
    const problem = await expectRefusal(lab.http.post('/open/plan'), 401, 'caller_unknown');
    expect(problem.repair).toContain('Send credentials');
  });

  it('refuses a body sent to execute', async () => {
    const plan = await lab.preview(rename);
    await expectRefusal(lab.execute(plan).send({ name: 'other' }), 400, 'unexpected_body');
    await expectRefusal(lab.execute(plan).type('text').send('other'), 400, 'unexpected_body');
    await lab.execute(plan).expect(200);
  });
});

describe('the end of a plan', () => {
  it('refuses an expired plan, but replays one that was executed in time', async () => {
    const { body: done } = await lab.http.post('/brief/plan');
    const { body: first } = await lab.execute(done).expect(200);
    const { body: late } = await lab.http.post('/brief/plan');
    await until(async () => (await statusOf(late)) === 'expired');
    mailer.reset();
    await expectRefusal(lab.execute(late), 410, 'plan_expired');
    await lab.execute(done).expect(200, { ...first, replayed: true });
    expect(await statusOf(done)).toBe('executed');
  });

  it('refuses a revoked plan, and lets revoking be repeated', async () => {
    const plan = await lab.preview(rename);
    const revoked = { ...plan, status: 'revoked', executable: false };
    await lab.http.delete(plan.links!.self).expect(200, revoked);
    await lab.http.delete(plan.links!.self).expect(200, revoked);
    await expectRefusal(lab.execute(plan), 409, 'plan_revoked');
  });

  it('does not revoke what was executed', async () => {
    const { plan } = await lab.run(rename);
    mailer.reset();
    await expectRefusal(lab.http.delete(plan.links!.self), 409, 'plan_executed');
    expect(await statusOf(plan)).toBe('executed');
  });
});

describe('a world that moved', () => {
  const after = (read) => async (db) => {
    await read(db.manager);
    await rename(db);
  };

  it.each([
    [
      'a row changed that was only read',
      after((manager) => manager.findOneBy(Book, { id: 2 })),
      `UPDATE book SET title = 'Sonnets' WHERE id = 2`,
      { resource: 'book/2', reason: 'changed' },
    ],
    [
      'a row that was missing is now there',
      after((manager) => manager.findOneBy(Book, { title: 'Ulysses' })),
      `INSERT INTO book (title, "shelfId") VALUES ('Ulysses', 2)`,
      { resource: 'book/3', reason: 'appeared' },
    ],
    [
      'a row that was read is gone',
      after((manager) => manager.findBy(Book, { shelfId: 2 })),
      'DELETE FROM book WHERE id = 2',
      { resource: 'book/2', reason: 'disappeared' },
    ],
    [
      'a new row matches the filter of a write',
      (db) => db.manager.delete(Book, { shelfId: 1 }),
      `INSERT INTO book (title, "shelfId") VALUES ('Ulysses', 1)`,
      { resource: 'book/3', reason: 'appeared' },
    ],
    [
      'a cascade would take a new child',
      (db) => db.manager.delete(Shelf, 1),
      `INSERT INTO book (title, "shelfId") VALUES ('Ulysses', 1)`,
      { resource: 'book/3', reason: 'appeared' },
    ],
    [
      'a row to be written changed',
      rename,
      `UPDATE shelf SET name = 'prose' WHERE id = 1`,
      { resource: 'shelf/1' },
    ],
  ])('is stale when %s', async (_name, handler, sql, conflict) => {
    const plan = await lab.preview(handler);
    await lab.dataSource.query(sql);
    expect(await statusOf(plan)).toBe('ready');
    const problem = await expectRefusal(lab.execute(plan), 409, 'plan_stale');
    expect(problem.conflicts).toMatchObject([conflict]);
    expect(await statusOf(plan)).toBe('stale');
    expect(await expectRefusal(lab.execute(plan), 409, 'plan_stale')).toEqual(problem);
  });

  it('stays valid through an unrelated write to the same tables', async () => {
    const plan = await lab.preview(after((manager) => manager.findBy(Book, { shelfId: 1 })));
    await lab.dataSource.query(`UPDATE shelf SET name = 'verse' WHERE id = 2; DELETE FROM book WHERE id = 2`);
    await lab.execute(plan).expect(200);
    expect(await lab.dataSource.manager.findOneBy(Shelf, { id: 1 })).toMatchObject({ name: 'novels' });
  });
});

describe('a handler that does something else', () => {
  it('has diverged, and the repair names the column', async () => {
    const plan = await lab.preview((db, { mode }) => db.manager.update(Shelf, 1, { name: mode }));
    const problem = await expectRefusal(lab.execute(plan), 409, 'plan_diverged');
    expect(problem.detail).toContain('shelf.name differed');
    expect(problem.repair).toContain("volatile: ['Shelf.name'] to @Plannable on LabController.run");
    expect(await statusOf(plan)).toBe('failed');
  });

  it('has diverged when an effect is another', async () => {
    const plan = await lab.preview(async (_db, { mode }) => {
      await mailer.send(mode);
    });
    expect((await expectRefusal(lab.execute(plan), 409, 'plan_diverged')).conflicts).toMatchObject([
      { resource: 'mail' },
    ]);
  });

  it('is stale when it now answers 4xx', async () => {
    const plan = await lab.preview(async (db, { mode }) => {
      await rename(db);
      if (mode === 'execute') throw new ConflictException({ code: 'closed', message: 'We are closed.' });
    });
    expect((await expectRefusal(lab.execute(plan), 409, 'plan_stale')).detail).toContain(
      '(closed): We are closed.',
    );
  });

  it('commits nothing when it now fails, and can be executed again', async () => {
    const plan = await lab.preview(async (db) => {
      await rename(db);
      if (!allowed) throw new Error('private detail');
    });
    allowed = false;
    expect(JSON.stringify(await expectRefusal(lab.execute(plan), 500, 'execution_failed'))).not.toContain(
      'private',
    );
    allowed = true;
    await lab.execute(plan).expect(200);
    expect(mailer.sent).toEqual(['ada']);
  });
});

describe('requests at the same moment', () => {
  const addBook = async (db) => {
    await mailer.send('ada');
    return db.manager.save(Book, { title: 'Ulysses', shelfId: 1 });
  };

  it('commits once, and gives every execute the same answer', async () => {
    const plan = await lab.preview(addBook);
    const answers = await Promise.all(Array.from({ length: 16 }, () => lab.execute(plan).expect(200)));
    expect(answers.filter(({ body }) => !body.replayed)).toHaveLength(1);
    for (const { body } of answers) expect(body).toEqual({ ...answers[0].body, replayed: body.replayed });
    expect(await lab.dataSource.manager.countBy(Book, { title: 'Ulysses' })).toBe(1);
    expect(mailer.sent).toEqual(['ada']);
  });
});

(hasServer ? describe : describe.skip)('a race (needs a server)', () => {
  it('makes a revoke wait for an execution under way', async () => {
    let entered, release;
    const plan = await lab.preview(async (db, { mode }) => {
      await rename(db);
      entered = mode === 'execute';
      if (entered) await new Promise((resolve) => (release = resolve));
    });
    const execution = lab.execute(plan).then();
    await until(() => entered);
    const revocation = lab.http.delete(plan.links!.self).then();
    const waiting = `SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`;
    await until(async () => (await lab.dataSource.query(waiting)).length > 0);
    release();
    expect([(await execution).status, (await revocation).body.code]).toEqual([200, 'plan_executed']);
  });
});
