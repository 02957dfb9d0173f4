import { jest } from '@jest/globals';
import { DeadLetters } from 'nestjs-plannable';
import { gate } from '../support/letters-app.js';
import { until } from '../support/until.js';
import { useSenders } from './senders-app.js';

const start = useSenders();
const BOTH = { Mail: { send: { type: 'mail', ordered: false } }, Hook: { post: { type: 'hook' } } };
const mails = (count: number) => Array.from({ length: count }, (_, n) => `Mail.send(${n})`);
const down = () => Promise.reject(new Error('down'));

it('a call that fails holds back neither the other unordered calls nor the ordered ones', async () => {
  const app = await start(BOTH, { backoff: 3_600_000 });
  app.onCall = (to) => to === 'bad' && down();
  const plan = await app.send(['Hook.post(a)', 'Mail.send(bad)', 'Hook.post(b)', ...mails(34)]);
  await until(async () => (await app.states(plan)).filter((state) => state === 'delivered').length === 36);
  expect((await app.rows(plan)).filter(({ args }) => args)).toMatchObject([
    { position: 1, state: 'pending' },
  ]);
});

it('does not wait for an ordered call, and does not let the next ordered call past it', async () => {
  const app = await start(BOTH, { backoff: 3_600_000 });
  app.onCall = (to) => to === 'a' && down();
  const plan = await app.send(['Mail.send(x)', 'Hook.post(a)', 'Mail.send(y)', 'Hook.post(b)']);
  await until(async () => (await app.states(plan)).join() === 'delivered,pending,delivered,pending');
  await until(async () => (await app.rows(plan))[1].last_error);
  app.onCall = () => {};
  await app.makeDue();
  await app.settled(plan);
  expect(app.calls.filter((call) => call.startsWith('Hook'))).toEqual([
    'Hook.post(a)',
    'Hook.post(a)',
    'Hook.post(b)',
  ]);
});

it('makes 16 calls at once and no more, and leaves room for another plan', async () => {
  const [app, held] = [await start(BOTH), gate()];
  app.onCall = (to) => to !== 'other' && held.wait();
  const plan = await app.send(mails(100));
  await app.settled(await app.send(['Mail.send(other)']));
  expect(app.calls).toEqual([...mails(16), 'Mail.send(other)']);
  held.open();
  await app.settled(plan);
  expect(app.calls).toHaveLength(101);
});

it('retries one call while another is still under way, up to a dead letter that can be retried', async () => {
  const [app, held] = [await start(BOTH, { attempts: 3 }), gate()];
  app.onCall = (to) => (to === 'slow' ? held.wait() : down());
  const plan = await app.send(['Mail.send(slow)', 'Mail.send(bad)']);
  await until(async () => (await app.states(plan))[1] === 'dead');
  const letters = app.app.get(DeadLetters);
  expect(await letters.list()).toMatchObject([{ attempts: 3, error: expect.stringContaining('down') }]);
  app.onCall = () => {};
  await letters.retry(`${plan.plan_id}-1`);
  await until(async () => (await app.states(plan))[1] === 'delivered');
  held.open();
  await app.settled(plan);
});

it('instances share what another has left, side by side, and make each call once', async () => {
  const first = await start(BOTH, { backoff: 3_600_000 });
  first.onCall = down;
  const plan = await first.send(mails(200));
  await until(() => first.calls.length === 200);
  await first.close();

  const [apps, held] = [[await start(BOTH), await start(BOTH)], gate()];
  for (const app of apps) app.onCall = held.wait;
  await apps[0].makeDue();
  await held.reached(32);
  held.open();
  await apps[0].settled(plan);
  const made: string[] = apps.flatMap(({ calls }) => calls);
  expect(made.toSorted()).toEqual(mails(200).toSorted());
});

it('finishes the calls under way at shutdown, and leaves the rest untried', async () => {
  const [first, held] = [await start(BOTH), gate()];
  first.onCall = held.wait;
  const plan = await first.send(mails(40));
  const stopping = (await first.runtime()).services.outboxWorker.stop();
  held.open();
  await stopping;
  const second = await start(BOTH);
  await second.settled(plan);
  expect([...first.calls, ...second.calls]).toEqual(mails(40));
  expect(first.calls).toHaveLength(16);
});

it('keeps the order that a call was stored with when the option changes', async () => {
  const first = await start({ Hook: { post: { type: 'hook' } } }, { backoff: 3_600_000 });
  first.onCall = down;
  const plan = await first.send(['Hook.post(a)', 'Hook.post(b)']);
  await first.close();
  const second = await start({ Hook: { post: { type: 'hook', ordered: false } } });
  await second.makeDue();
  await second.settled(plan);
  expect(second.calls).toEqual(['Hook.post(a)', 'Hook.post(b)']);
});

it('shares each round trip between many calls', async () => {
  const app = await start(BOTH, { pollInterval: 60_000 });
  const { pool } = (await app.runtime()).services.database;
  const plan = await app.plan(mails(800));
  const use = jest.spyOn(pool, 'use');
  await app.execute(plan).expect(200);
  await app.settled(plan);
  expect(use.mock.calls.length).toBeLessThan(80);
});

it("is an option of the module's effects too", async () => {
  const effects = [{ provider: 'Vendor', methods: ['push'], ordered: false }];
  const app = await start({ Vendor: { push: null } }, { backoff: 3_600_000 }, { options: { effects } });
  app.onCall = (to) => to === 'bad' && down();
  const plan = await app.send(['Vendor.push(bad)', 'Vendor.push(good)']);
  await until(async () => (await app.states(plan)).join() === 'pending,delivered');
  expect(app.calls).toEqual(['Vendor.push(bad)', 'Vendor.push(good)']);
});

it.each([
  [{ ordered: 'no' }, 'Use true or false'],
  [{ ordered: false, durable: false }, 'Remove ordered: false'],
  [{ ordered: false, inline: { placeholder: () => 1 } }, 'Remove ordered: false'],
])('refuses %j at start-up', (send, message) => expect(start({ Mail: { send } })).rejects.toThrow(message));
