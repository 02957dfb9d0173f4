import { Injectable } from '@nestjs/common';
import { Effect } from 'nestjs-plannable';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';

@Injectable()
class Mailer {
  @Effect({ type: 'mail', describe: (id: number, text: string) => ({ id, text }) })
  async send(_id: number, _text: string): Promise<void> {}
}

let lab: Lab;
let seenByRule: number;
beforeAll(async () => {
  lab = await startScriptedApp({
    providers: [Mailer],
    plannable: {
      show: ['a', 'b'],
      summary: ({ changes }) => `${changes[0].rows.length} rows seen`,
      approval: ({ changes }) => {
        seenByRule = changes[0].rows.length;
        return false;
      },
    },
    options: { canApprove: () => false },
  });
});
afterAll(() => lab.close());

const seed = (text: string, width: number, count = 100) =>
  lab.reset(`
    CREATE TABLE a (id int PRIMARY KEY, note text);
    CREATE TABLE b (id int PRIMARY KEY, note text);
    INSERT INTO a SELECT n, repeat('${text}', ${width}) FROM generate_series(1, ${count}) n;
    INSERT INTO b SELECT n, 'narrow' FROM generate_series(1, ${count}) n`);

async function clear(dataSource) {
  await dataSource.query('DELETE FROM a');
  await dataSource.query('DELETE FROM b');
}

const bytes = (answer) => Buffer.byteLength(JSON.stringify(answer));
const upTo = (count: number) => Array.from({ length: count }, (_, at) => at + 1);

async function idsOf(group): Promise<number[]> {
  const ids = group.rows?.map(({ key }) => key.id) ?? group.items.map(({ id }) => id);
  const rest = group.next ? await idsOf((await lab.http.get(group.next).expect(200)).body) : [];
  return [...ids, ...rest].sort((x, y) => x - y);
}

it('narrow groups hold 20 rows each', async () => {
  await seed('x', 10);
  const { changes } = await lab.preview(clear);
  expect(changes.map(({ rows, next }) => [rows.length, next.split('=')[1]])).toEqual([
    [20, 'planned.0.20'],
    [20, 'planned.1.20'],
  ]);
});

it.each([
  ['x', 2000, 100],
  ['x', 2000, 20],
  ['x', 40_000, 1],
  ['語', 1000, 510],
  ['x', 40_000, 21],
])(
  'rows of %s × %i leave the answers under 32 KB, and paging gives each of %i once',
  async (text, width, count) => {
    await seed(text, width, count);
    const { plan, execution } = await lab.run(async (dataSource) => {
      await clear(dataSource);
      for (const id of upTo(25)) await lab.app.get(Mailer).send(id, text.repeat(width));
    });
    for (const answer of [plan, execution]) {
      expect(bytes(answer)).toBeLessThan(32_000);
      expect(answer.changes[1].rows.length).toBeGreaterThan(0);
      for (const group of answer.changes) expect(await idsOf(group)).toEqual(upTo(count));
      expect(await idsOf(answer.effects[0])).toEqual(upTo(25));
    }
  },
);

it('a blocked plan with wide rows stays under 32 KB, and its counts stay exact', async () => {
  await seed('x', 2000);
  const plan = await lab.preview(async (dataSource) => {
    await clear(dataSource);
    await dataSource.query('TRUNCATE a').catch(() => {});
  });
  expect(bytes(plan)).toBeLessThan(32_000);
  expect(plan).toMatchObject({
    status: 'blocked',
    changes: [
      { count: 100, next: null },
      { count: 100, next: null },
    ],
  });
});

it('a wide group that fits whole has no next page', async () => {
  await seed('x', 2000, 3);
  const [{ rows, next }] = (await lab.preview(clear)).changes;
  expect([rows.length, next]).toEqual([3, null]);
});

it('an approval rule and a summary see rows that are too wide for the answer', async () => {
  await seed('x', 40_000, 21);
  const plan = await lab.preview(clear);
  expect([plan.changes[0].rows.length, plan.summary]).toEqual([0, '20 rows seen']);
  expect(seenByRule).toBe(20);
});

it('the review page shows a row that is too large for the plan, and links to the rest', async () => {
  await seed('x', 40_000, 21);
  const plan = await lab.preview(clear);
  const { text } = await lab.http.get(plan.links.self).set('Accept', 'text/html').expect(200);
  expect(plan.changes[0].rows).toEqual([]);
  expect(
    ['x'.repeat(40_000), '1 to 1 of 21', 'cursor=planned.0.1"'].map((part) => text.includes(part)),
  ).toEqual([true, true, true]);
});
