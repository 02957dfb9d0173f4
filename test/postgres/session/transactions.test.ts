import { outsideScope } from 'nestjs-plannable';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { Entity, PrimaryColumn, type QueryRunner } from 'typeorm';
import { hasServer } from '../../support/database.js';
import { blockers, outline, startScriptedApp, type Handler, type Lab } from '../../support/scripted-app.js';

@Entity()
class Note {
  @PrimaryColumn() id: string;
}

let lab: Lab;
const warnings: string[] = [];

beforeAll(async () => {
  lab = await startScriptedApp({
    entities: [Note],
    logger: { log() {}, error() {}, warn: (text) => warnings.push(text) },
  });
});
afterAll(() => lab.close());
const empty = () => lab.dataSource.query('DELETE FROM note');
beforeEach(empty);

const stored = async () =>
  (await lab.dataSource.manager.find(Note, { order: { id: 'ASC' } })).map(({ id }) => id).join('');
const add = (through, id: string) => through.manager?.insert(Note, { id }) ?? through.insert(Note, { id });
const codeOf = (work: Promise<unknown>) =>
  work.then(
    () => 'ok',
    (error) => error.code ?? error.message,
  );
const failing =
  (id: string, pause = 0) =>
  async (manager) => {
    await add(manager, id);
    if (pause) await setTimeout(pause);
    throw new Error('undone');
  };

async function manually(runner: QueryRunner, work) {
  await runner.connect();
  await runner.startTransaction();
  try {
    await work(runner.manager);
    await runner.commitTransaction();
  } catch (error) {
    await runner.rollbackTransaction();
    throw error;
  } finally {
    await runner.release();
  }
}

async function expectSameAsDirect(_name: string, rows: string, handler: Handler) {
  const direct = await lab.direct(handler).expect(201);
  expect(await stored()).toBe(rows);
  await empty();
  const { plan, returned } = await lab.run(handler);
  expect(outline(plan)).toEqual(rows ? [`insert note x${rows.length}`] : []);
  expect({ rows: await stored(), returned }).toEqual({ rows, returned: direct.body.returned });
}

describe('a plan does what a direct call does', () => {
  it.each<[string, string, Handler]>([
    [
      'in a transaction',
      'a',
      (db) => db.transaction('SERIALIZABLE', (m) => add(m, 'a').then(() => m.count(Note))),
    ],
    [
      'after a rollback',
      'b',
      async (db) => [await codeOf(db.transaction(failing('a'))), await codeOf(add(db, 'b'))],
    ],
    [
      'with manual runners',
      'b',
      async (db) => [
        await codeOf(manually(db.createQueryRunner(), failing('a'))),
        await codeOf(manually(db.createQueryRunner(), (m) => add(m, 'b'))),
      ],
    ],
    [
      'when a nested transaction rolls back',
      'ac',
      (db) =>
        db.transaction(async (m) => {
          await add(m, 'a');
          return [await codeOf(m.transaction(failing('b'))), await codeOf(add(m, 'c'))];
        }),
    ],
    [
      'when the outer transaction rolls back',
      '',
      (db) =>
        codeOf(
          db.transaction(async (m) => {
            await m.transaction((inner) => add(inner, 'a'));
            await failing('b')(m);
          }),
        ),
    ],
    [
      'when one of parallel transactions rolls back',
      'bc',
      (db) =>
        Promise.all(
          [
            db.transaction(failing('a', 20)),
            db.transaction((m) => add(m, 'b')),
            db.manager.save(Note, { id: 'c' }),
          ].map(codeOf),
        ),
    ],
    [
      'when one of parallel manual runners rolls back',
      'b',
      (db) =>
        Promise.all(
          [
            manually(db.createQueryRunner(), failing('a', 20)),
            manually(db.createQueryRunner(), (m) => add(m, 'b')),
          ].map(codeOf),
        ),
    ],
    [
      'when a write arrives just as a transaction that will roll back begins',
      'b',
      async (db) => {
        let beside!: Promise<string>;
        const runner = db.createQueryRunner();
        const start = runner.startTransaction.bind(runner);
        runner.startTransaction = async () => {
          await start();
          beside = codeOf(add(db, 'b'));
          for (let tick = 0; tick < 100; tick++) await Promise.resolve();
        };
        const outcome = await codeOf(runner.manager.transaction(failing('a', 20)));
        await runner.release();
        return [outcome, await beside];
      },
    ],
    [
      'when an error is caught outside a transaction',
      'ab',
      async (db) => [await codeOf(add(db, 'a')), await codeOf(add(db, 'a')), await codeOf(add(db, 'b'))],
    ],
    [
      'when an error is caught inside a transaction, which then commits nothing',
      'c',
      async (db) => [
        await db.transaction(async (m) => [
          await codeOf(add(m, 'a')),
          await codeOf(add(m, 'a')),
          await codeOf(add(m, 'b')),
        ]),
        await codeOf(add(db, 'c')),
      ],
    ],
    [
      'when an error is caught around a nested transaction',
      'ab',
      (db) =>
        db.transaction(async (m) => [
          await codeOf(add(m, 'a')),
          await codeOf(m.transaction((inner) => add(inner, 'a'))),
          await codeOf(add(m, 'b')),
        ]),
    ],
  ])('%s', expectSameAsDirect);

  (hasServer ? describe : describe.skip)('on a second connection (needs a server)', () => {
    it.each<[string, string, Handler]>([
      [
        'with an injected repository in a transaction',
        'abc',
        (db) =>
          db.transaction(async (m) => {
            await add(m, 'a');
            await db.getRepository(Note).save({ id: 'b' });
            return [await codeOf(add(db, 'b')), await codeOf(add(m, 'c'))];
          }),
      ],
      [
        'with an injected repository beside a manual runner',
        'abc',
        (db) =>
          manually(db.createQueryRunner(), async (m) => {
            await m.transaction((inner) => add(inner, 'a'));
            await db.getRepository(Note).save({ id: 'b' });
            await add(m, 'c');
          }),
      ],
    ])('%s', expectSameAsDirect);
  });

  it('through a runner that was made before the request', async () => {
    const runner = lab.dataSource.createQueryRunner();
    const { plan } = await lab.run(() => add(runner, 'a').then(() => undefined));
    await runner.release();
    expect([outline(plan), await stored()]).toEqual([['insert note x1'], 'a']);
  });
});

describe('what one connection cannot reproduce is refused', () => {
  it.each<[string, Handler]>([
    [
      'a write that would outlive the rollback around it',
      (db) => codeOf(db.transaction(() => failing('a')(db))),
    ],
    ['a transaction that is left open', (db) => db.createQueryRunner().startTransaction()],
  ])('%s', async (_name, handler) => {
    expect(blockers(await lab.preview(handler))).toEqual(['unsupported_statement']);
  });
});

it('tells after-commit subscribers only of real commits, once the rows can be read', async () => {
  const seen: number[] = [];
  lab.dataSource.subscribers.push({
    afterInsert: ({ queryRunner }) => void (queryRunner.data.wrote = true),
    async afterTransactionCommit({ queryRunner, manager }) {
      if (queryRunner.data.wrote) seen.push(await manager.count(Note));
    },
  });
  try {
    const refused = await lab.preview((db, { mode }) => db.transaction((m) => add(m, mode)));
    await lab.execute(refused).expect(409);
    expect(seen).toEqual([]);
    await lab.run(async (db) => {
      await codeOf(db.transaction(failing('a')));
      await db.transaction((m) => add(m, 'b'));
    });
    while (seen.length === 0) await setImmediate();
    expect(seen).toEqual([1]);
  } finally {
    lab.dataSource.subscribers.pop();
  }
});

describe('work that the handler does not await', () => {
  it('is part of the plan', async () => {
    const { plan } = await lab.run((db) => {
      void db.manager.save(Note, { id: 'a' }).then(() => add(db, 'b'));
      void db.transaction(async (m) => setTimeout(20).then(() => add(m, 'c')));
    });
    expect([outline(plan), await stored()]).toEqual([['insert note x3'], 'abc']);
  });

  it('is refused and logged once the run has ended, unless it left the scope', async () => {
    let open;
    let escaped!: Promise<unknown>;
    const gate = new Promise((resolve) => (open = resolve));
    await lab.preview((db) => {
      void gate.then(() => add(db, 'a'));
      escaped = outsideScope(() => gate.then(() => add(db, 'b')));
    });
    open();
    await escaped;
    expect(await stored()).toBe('b');
    expect(warnings).toEqual([expect.stringContaining('the preview of run had already ended')]);
  });
});

(hasServer ? describe : describe.skip)('an open preview (needs a server)', () => {
  it('leaves other requests alone', async () => {
    let arrive, open;
    const arrived = new Promise((resolve) => (arrive = resolve));
    const gate = new Promise((resolve) => (open = resolve));
    const handler: Handler = async (db, { mode }) => {
      await add(db, mode[0]);
      if (mode === 'preview') await Promise.all([arrive(), gate]);
      return db.manager.find(Note);
    };
    const direct = lab.direct(handler);
    const preview = lab.http.post('/run/plan').then(({ body }) => body);
    await arrived;
    await direct.expect(201, { returned: [{ id: 'd' }] });
    open();
    expect([outline(await preview), await stored()]).toEqual([['insert note x1'], 'd']);
  });
});
