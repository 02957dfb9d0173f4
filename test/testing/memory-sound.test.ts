import { jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { Mutex } from 'async-mutex';
import { laws, verifyOperation } from 'nestjs-plannable/testing';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { addItem, Item, Note, post, useItemsApp, type Behaviour, type Handler } from './items-app.js';
import { createLock, enqueueBound, memoize, nextInvoiceNumber } from './memory-fixtures.js';

const shop = useItemsApp();

const SOUND: Record<string, () => Behaviour | Handler> = {
  'lazy initialisation': () => {
    let [format, settings, isReady]: [Intl.NumberFormat?, { retries: number }?, boolean?] = [];
    return ({ db, n }) => {
      if (!isReady) [format, settings, isReady] = [new Intl.NumberFormat('en'), { retries: 3 }, true];
      return db.save(Item, { stock: settings!.retries, label: format!.format(n) });
    };
  },
  'a memoised constant that is written to a row': () => {
    const constant = memoize((name) => `the ${name}`);
    return ({ db }) => db.update(Item, 1, { label: constant('label') });
  },
  'constants in variables that are set on first use': () => {
    let prefix: string | undefined;
    let factor: number | undefined;
    return ({ db, n }) => {
      if (n >= 0) prefix ??= 'item';
      if (!factor) factor = 12;
      return db.save(Item, { stock: n * factor, label: prefix });
    };
  },
  'a constant that a getter sets on first use': () => {
    let label: string | undefined;
    const load = () => (label = 'loaded');
    const get = () => (label === undefined ? load() : label);
    return ({ db }) => db.update(Item, 1, { label: get() });
  },
  'a memoised constant that happens to be in the request': () => {
    const constant = memoize(() => 3);
    return ({ db, n }) => db.save(Item, { stock: n + constant('spares') });
  },
  'a memoised function of the request': () => {
    const square = memoize((n) => n * n);
    return ({ db, n }) => db.save(Item, { stock: square(n) });
  },
  'loggers and mocks': () => {
    const lines: unknown[] = [];
    const write = (line) => lines.push(line);
    const [own, nest, mock] = [{ log: write, warn: write, error: write }, new Logger('Items'), jest.fn()];
    return (tools) => {
      own.log(tools.n);
      nest.log(tools.n);
      mock(tools.n);
      return addItem(tools);
    };
  },
  'what a guard counts, before and after the run': () => {
    const counts = { started: 0, finished: 0 };
    return {
      guard: ({ request }) => {
        counts.started++;
        request.res.on('finish', () => counts.finished++);
      },
      handler: (tools) => counts.started > 0 && addItem(tools),
    };
  },
  'a hand-written lock': () => {
    const withLock = createLock();
    return (tools) => withLock(() => addItem(tools));
  },
  'a lock that is a chain of promises': () => {
    let tail: Promise<unknown> = Promise.resolve();
    return (tools) => {
      const result = tail.then(() => addItem(tools));
      tail = result.catch(() => undefined);
      return result;
    };
  },
  "a package's lock": () => {
    const mutex = new Mutex();
    return (tools) => mutex.runExclusive(() => addItem(tools));
  },
  "a queue that runs each job in its submitter's context": () => (tools) =>
    enqueueBound(() => addItem(tools)),
  'a count of requests under way, beside random values': () => {
    let active = 0;
    return async ({ db }) => {
      active++;
      return db.save(Note, { id: randomUUID(), slug: Math.random().toString(36) }).finally(() => active--);
    };
  },
  'a write on a timer that nobody awaits': () => (tools) => void setTimeout(() => void addItem(tools), 30),
};

describe.each(Object.entries(SOUND))('%s', (_name, create) => {
  it('breaks no law', async () => {
    expect(await verifyOperation({ ...shop.given(create()), numRuns: 4 })).toMatchObject({ changing: 4 });
  });

  it('disturbs nobody in any overlap', () =>
    laws.previewDoesNotDisturbOthers({ app: shop.given(create()).app, request: post(3) }));
});

it('overlaps executions soundly where there is no direct call', () =>
  laws.previewDoesNotDisturbOthers({
    app: shop.given(SOUND['a hand-written lock']!()).app,
    request: post(3, '/planned'),
  }));

it("does not blame a preview for what the app's own timer changes meanwhile", async () => {
  let ticks = 1;
  const timer = setInterval(() => ticks++, 2);
  const { app } = shop.given(async (tools) => {
    for (const start = ticks; ticks === start;) await sleep(1);
    await addItem(tools);
  });
  await laws.previewLeavesNoTraceInMemory({ app, request: post(3) }).finally(() => clearInterval(timer));
});

it('leaves out a provider that sharedState lists', async () => {
  const { app } = shop.given((tools) => tools.tally.add() && addItem(tools));
  await laws.previewLeavesNoTraceInMemory({ app, request: post(3) });
});

it('leaves out the names in ignoreMemory, and no others', async () => {
  const options = { ...shop.given((tools) => nextInvoiceNumber() && addItem(tools)), numRuns: 1 };
  await verifyOperation({ ...options, ignoreMemory: ['invoiceNumber'] });
  await expect(verifyOperation({ ...options, ignoreMemory: ['other'] })).rejects.toThrow('invoiceNumber');
});
