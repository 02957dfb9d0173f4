import { Book, entities, Mailer, SEED, Shelf } from '../support/books-and-shelves.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';

let lab: Lab;
let mailer: Mailer;

beforeAll(async () => {
  lab = await startScriptedApp({ entities, providers: [Mailer] });
  mailer = lab.app.get(Mailer);
});
afterAll(() => lab.close());
beforeEach(() => lab.reset(SEED));

it('gives a plan and its execution in the documented form', async () => {
  const { plan, execution } = await lab.run(async (db) => {
    await db.manager.findOneBy(Shelf, { id: 1 });
    await db.manager.delete(Shelf, 1);
    await mailer.send('ada');
    return 'done';
  });
  const self = `/plans/${plan.plan_id}`;
  const digest = expect.stringMatching(/^[\da-f]+$/);
  const deleted = (table, cause, revision, before) => ({
    table,
    action: 'delete',
    cause,
    count: 1,
    columns: [],
    rows: [{ key: { id: 1 }, revision, before, after: null }],
    next: null,
  });
  const changes = [
    deleted('shelf', { type: 'direct' }, '1', { id: 1, name: 'fiction', version: 1 }),
    deleted('book', { type: 'cascade', from: 'shelf' }, digest, { id: 1, title: 'Emma', shelfId: 1 }),
  ];
  const effects = [
    {
      type: 'mail',
      kind: 'deferred',
      cause: null,
      irreversible: true,
      count: 1,
      items: [{ to: 'ada' }],
      next: null,
    },
  ];
  expect(plan).toEqual({
    mode: 'preview',
    plan_id: expect.stringMatching(/^plan_[\da-f]{32}$/),
    operation: 'run',
    status: 'ready',
    executable: true,
    expires_at: expect.stringMatching(/^\d{4}-\d\d-\d\dT[\d:.]+Z$/),
    request_digest: digest,
    summary: expect.stringContaining('shelf'),
    changes,
    effects,
    validation: [],
    assumptions: [],
    isolation: 'serializable',
    policy_version: '1',
    read_revisions: expect.arrayContaining([{ resource: 'shelf/1', revision: '1' }]),
    approval: { required: false, reasons: [] },
    links: { self, execute: `${self}/execute`, manifest: `${self}/manifest` },
  });
  expect(execution).toEqual({
    mode: 'execute',
    plan_id: plan.plan_id,
    execution_id: expect.stringMatching(/^exec_/),
    replayed: false,
    result: {
      status: 201,
      headers: expect.objectContaining({ 'content-type': 'application/json; charset=utf-8' }),
      body: { returned: 'done' },
    },
    changes,
    effects,
  });
  await lab.http
    .get(self)
    .expect('cache-control', 'no-store')
    .expect(200, { ...plan, status: 'executed', executable: false });
});

describe('paging', () => {
  const numbers = (length: number) => Array.from({ length }, (_, at) => String(at));

  async function follow(first, field: string) {
    const items = [...first[field]];
    for (let page = first; page.next; items.push(...page[field])) {
      page = (await lab.http.get(page.next).expect(200)).body;
      expect(page.count).toBe(first.count);
    }
    return items;
  }

  it.each([20, 21, 500, 1001])(
    'lists each of %i changes and effects once, before and after execute',
    async (count) => {
      const { plan, execution } = await lab.run(async (db, context) => {
        await db.manager.insert(
          Book,
          numbers(count).map((title) => ({ title, shelfId: 1 })),
        );
        for (const number of numbers(count)) context.derive('number', number);
      });
      for (const [{ changes, effects }, id] of [
        [plan, { $unknown: expect.any(String) }],
        [execution, expect.any(Number)],
      ]) {
        expect([changes[0].count, changes[0].rows.length]).toEqual([count, 20]);
        const rows = await follow(changes[0], 'rows');
        expect(rows.map(({ after }) => after)).toEqual(
          numbers(count).map((title) => ({ id, title, shelfId: 1 })),
        );
        expect(await follow(effects[0], 'items')).toEqual(numbers(count));
      }
      await lab.http
        .get(`${plan.links!.self}/changes`)
        .expect(200, { changes: execution.changes, next: null });
    },
  );

  it('lists every read in the manifest, with no values', async () => {
    const plan = await lab.preview(async (db) => {
      for (const number of numbers(501))
        await db.query(`SELECT id FROM book WHERE title = 'private ${number}'`);
    });
    const reads = await follow((await lab.http.get(plan.links!.manifest!).expect(200)).body, 'reads');
    expect(reads).toHaveLength(501);
    expect(reads[500]).toMatchObject({ source: 'database', tables: ['book'], checked_by: 'digest' });
    expect(JSON.stringify(reads)).not.toContain('private');
  });

  it('refuses a cursor that it did not give', async () => {
    const plan = await lab.preview((_db, context) => numbers(30).forEach((n) => context.derive('number', n)));
    for (const page of [
      'changes?cursor=x',
      'effects?cursor=planned.7.20',
      'effects?cursor=planned.0.99',
      'manifest?cursor=-1',
    ])
      expect((await lab.http.get(`${plan.links!.self}/${page}`).expect(400)).body.code).toBe(
        'invalid_cursor',
      );
  });
});
