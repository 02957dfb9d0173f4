import fc from 'fast-check';
import { laws, LawViolation, verifyOperation } from 'nestjs-plannable/testing';
import { BehaviorSubject } from 'rxjs';
import supertest from 'supertest';
import { addItem, headers, Item, post, useItemsApp, type Handler } from './items-app.js';
import {
  createRateCache,
  createRateHolder,
  dropPendingLines,
  enqueue,
  memoize,
  nextInvoiceNumber,
  Prices,
  writeLater,
} from './memory-fixtures.js';

const MEMORY_LAWS = ['previewLeavesNoTraceInMemory', 'previewDoesNotDisturbOthers'] as const;

const shop = useItemsApp();
afterEach(dropPendingLines);

/** Adds an item, and then does something with state that is made anew for each test. */
const keeping =
  <State>(create: () => State, use: (state: State, tools: Parameters<Handler>[0]) => unknown) =>
  (): Handler => {
    const state = create();
    return async (tools) => {
      await addItem(tools);
      await use(state, tools);
    };
  };
const nothing = () => undefined;

const FAULTS: [name: string, place: RegExp, create: () => Handler][] = [
  [
    "a value of the request in a closure's Map",
    /rates\.vat \(a variable of createRateCache in test.testing.memory-fixtures\.ts, used by \w+\)/,
    keeping(createRateCache, (cache, { n }) => cache.set('vat', n)),
  ],
  [
    "a constant that is written through to a closure's Map",
    /rates\[1\]/,
    keeping(createRateCache, (cache) => cache.set(1, 'closed')),
  ],
  [
    "a value computed from the request in a closure's variable",
    /currentRate \(a variable of createRateHolder/,
    keeping(createRateHolder, (holder, { n }) => holder.set((n + 1) / 100)),
  ],
  [
    "a value of the previewed row in a closure's variable",
    /currentRate/,
    keeping(createRateHolder, async (holder, { db }) => holder.set(100 + (await db.count(Item)))),
  ],
  [
    'a value of the previewed row in a plain object',
    /state\.items/,
    keeping(
      () => ({ items: 0 }),
      async (counts, { db }) => (counts.items = 100 + (await db.count(Item))),
    ),
  ],
  [
    'a set of the requests that were seen',
    /state\[3\]/,
    keeping(
      () => new Set(),
      (seen, { n }) => seen.has(n) || seen.add(n),
    ),
  ],
  [
    'a value that the first request decides',
    /rates\.vat/,
    keeping(createRateCache, (cache, { n }) => cache.get('vat') ?? cache.set('vat', n)),
  ],
  [
    'a row that is cached when it is first read',
    /rates\[1\].*Item/,
    keeping(
      createRateCache,
      async (cache, { db }) => cache.get(1) ?? cache.set(1, await db.findOneBy(Item, { id: 1 })),
    ),
  ],
  [
    'a promise of a column that is cached when it is first read',
    /results\.stock/,
    () => {
      const read = memoize((column) =>
        shop.served.dataSource.query(`SELECT ${column} FROM item WHERE id = 1`),
      );
      return (tools) => read('stock').then(() => addItem(tools));
    },
  ],
  [
    "a module's buffer that is flushed within the run",
    /pendingLines\[0\] \(a module variable in test.testing.memory-fixtures\.ts/,
    keeping(nothing, (_, { sql }) => writeLater(sql, 'added', 5)),
  ],
  [
    "a module's buffer that is flushed after the run",
    /pendingLines\[\d+\] \(a module variable/,
    keeping(nothing, (_, { sql }) => writeLater(sql, 'added', 60_000)),
  ],
  ["a module's queue", /isDraining \(a module variable/, () => (tools) => enqueue(() => addItem(tools))],
  [
    "a module's queue that comes after a read",
    /isDraining \(a module variable/,
    () => (tools) => tools.db.count(Item).then(() => enqueue(() => addItem(tools))),
  ],
  [
    "a module's queue whose job nobody awaits",
    /isDraining \(a module variable/,
    () => (tools) => void enqueue(() => addItem(tools)).catch(nothing),
  ],
  [
    "a module's counter",
    /invoiceNumber \(a module variable.*went from \d+ to/,
    keeping(nothing, nextInvoiceNumber),
  ],
  ['a static field', /Prices\.lastPrice/, keeping(nothing, (_, { n }) => (Prices.lastPrice = n))],
  [
    'a #private Map',
    /\.#discounts\.all/,
    keeping(
      () => new Prices(),
      (prices, { n }) => prices.discount(n),
    ),
  ],
  [
    'a #private counter',
    /\.#changes/,
    keeping(
      () => new Prices(),
      (prices) => prices.count(),
    ),
  ],
  [
    'an instance with methods',
    /\.history\[\d\]/,
    keeping(
      () => new Prices(),
      (prices, { n }) => prices.record(n),
    ),
  ],
  [
    'a BehaviorSubject',
    /state\.value/,
    keeping(
      () => new BehaviorSubject(20),
      (rate, { n }) => rate.next(n),
    ),
  ],
];

const named = (pattern: RegExp) => FAULTS.filter(([name]) => pattern.test(name));

describe.each(MEMORY_LAWS)('%s', (law) => {
  it.each(FAULTS)('names the place of %s, on one example', async (_name, place, create) => {
    const { app } = shop.given(create());
    await expect(laws[law]({ app, request: post(3) })).rejects.toMatchObject({
      law,
      detail: expect.stringMatching(place),
    });
  });

  it.each(named(/request in a closure's Map|^a row|within the run|queue$/))(
    "still reports %s after shrinking, for a provider's method",
    async (_name, place, create) => {
      const request = () => fc.nat(9).map((n) => ({ operation: 'method', args: [n], caller: 'ada' }));
      const error = await verifyOperation({ ...shop.given(create()), request, laws: [law] }).catch(
        (thrown) => thrown,
      );
      expect(error).toBeInstanceOf(LawViolation);
      expect(error).toMatchObject({ law, detail: expect.stringMatching(place), example: { state: [] } });
    },
  );

  it('finds a queue in an operation that cannot be called directly', async () => {
    const { app } = shop.given((tools) => enqueue(() => addItem(tools)));
    await expect(laws[law]({ app, request: post(3, '/planned') })).rejects.toMatchObject({
      detail: expect.stringMatching(/changed its outcome.*isDraining/s),
    });
    await supertest(app.getHttpServer())
      .post('/planned')
      .set(headers)
      .expect(/plan_required/);
  });

  it.each(named(/the request in a closure/))(
    'finds %s that an earlier check has already stored',
    async (_name, place, create) => {
      const { app } = shop.given(create());
      await laws.previewLeavesNoTrace({ app, request: post(3) });
      await expect(laws[law]({ app, request: post(3) })).rejects.toThrow(place);
    },
  );
});

it('checks memory by default, in every case, and shrinks to the smallest', async () => {
  const create = keeping(createRateCache, (cache, { n }) => n >= 8 && cache.set('vat', n));
  await expect(verifyOperation({ ...shop.given(create()), numRuns: 50 })).rejects.toMatchObject({
    law: 'previewLeavesNoTraceInMemory',
    example: { state: [], request: post(8) },
  });
});

it('reports a direct call that a preview leaves hanging, and returns', async () => {
  let isBusy = false;
  const handler: Handler = async (tools) => {
    if (isBusy) await new Promise(nothing);
    isBusy = true;
    await addItem(tools);
    isBusy = false;
  };
  const checked = verifyOperation({ ...shop.given(handler), laws: ['previewDoesNotDisturbOthers'] });
  await expect(checked).rejects.toThrow(/never answered.*isBusy/s);
});
