import { DeadLetters, Effect } from 'nestjs-plannable';
import { Observable } from 'rxjs';
import { gate } from '../support/letters-app.js';
import { until } from '../support/until.js';
import { never, useSenders } from './senders-app.js';

const start = useSenders();
const MAIL = { Mail: { send: { type: 'mail' } } };

it('fails a try that never ends, says so, and goes on after the last', async () => {
  const app = await start(MAIL, { timeout: 50, attempts: 2 });
  app.onCall = (to) => to === 'ann' && never();
  const plan = await app.send(['Mail.send(ann)', 'Mail.send(bob)']);
  await app.settled(plan);
  expect(app.calls).toEqual(['Mail.send(ann)', 'Mail.send(ann)', 'Mail.send(bob)']);
  expect(await app.app.get(DeadLetters).list()).toMatchObject([
    { error: 'The call did not end within 50 ms.' },
  ]);
  const event = { name: 'effect.overdue', reason: 'timed_out', planId: plan.plan_id, type: 'mail', count: 1 };
  expect(app.events.filter(({ reason }) => reason === 'timed_out')).toEqual(
    [1, 2].map((attempts) => ({ ...event, id: `${plan.plan_id}-0`, attempts })),
  );
  expect(app.logs.join()).toContain(`mail of ${plan.plan_id} is overdue`);
});

it('still retries other plans after more deliveries than it has places have hung', async () => {
  const first = await start(MAIL, { backoff: 3_600_000 });
  first.onCall = () => Promise.reject(new Error('down'));
  for (let n = 0; n < 70; n++) await first.send(['Mail.send(hangs)']);
  const plan = await first.send(['Mail.send(ann)']);
  await first.close();

  const app = await start(MAIL, { timeout: 300, backoff: 3_600_000 });
  app.onCall = (to) => to === 'hangs' && never();
  await app.dataSource.query('UPDATE plannable.outbox SET due_at = now() WHERE plan_id <> $1', [
    plan.plan_id,
  ]);
  await until(() => app.calls.length >= 64);
  await app.dataSource.query('UPDATE plannable.outbox SET due_at = now() WHERE plan_id = $1', [plan.plan_id]);
  await app.settled(plan);
  expect(await app.states(plan)).toEqual(['delivered']);
});

it('unsubscribes from an observable that has timed out, and makes no call after a late stillValid', async () => {
  const [held, seen] = [gate(), []];
  class Slow {
    @Effect() stream(): Observable<void> {
      return new Observable(() => () => seen.push('unsubscribed'));
    }
    @Effect({ stillValid: 'isWanted' }) async send(): Promise<void> {
      seen.push('sent');
    }
    async isWanted() {
      await held.wait();
      return true;
    }
  }
  const app = await start(
    {},
    { timeout: 50, attempts: 1 },
    { providers: [{ provide: 'Slow', useClass: Slow }] },
  );
  const plan = await app.send(['Slow.stream()', 'Slow.send()']);
  await app.settled(plan);
  held.open();
  expect([await app.states(plan), seen]).toEqual([['dead', 'dead'], ['unsubscribed']]);
});

it('shuts down beside a call that never ends, and another instance takes the effect', async () => {
  const first = await start(MAIL, { lease: 300, timeout: 3_600_000 });
  first.onCall = never;
  const plan = await first.send(['Mail.send(ann)']);
  await first.close();
  const second = await start(MAIL);
  await second.settled(plan);
  expect(second.calls).toEqual(['Mail.send(ann)']);
});

it('keeps the lease of a slow call, so that no other instance repeats it', async () => {
  const [first, held] = [await start(MAIL, { lease: 900 }), gate()];
  const second = await start(MAIL);
  first.onCall = held.wait;
  const plan = await first.send(['Mail.send(ann)']);
  const [{ due_at: leasedUntil }] = await first.rows(plan);
  await until(async () => (await first.rows(plan))[0].due_at - leasedUntil > 900);
  held.open();
  await first.settled(plan);
  expect([first.calls, second.calls]).toEqual([['Mail.send(ann)'], []]);
});

it('reports once an effect that has long been due, with no instance to take it', async () => {
  const first = await start(
    { Mail: { send: { type: 'mail', ordered: false } } },
    { timeout: 3_600_000, lease: 3000 },
  );
  const held = gate();
  first.onCall = held.wait;
  const plan = await first.send(Array.from({ length: 20 }, (_, n) => `Mail.send(${n})`));
  await first.dataSource.query(
    `UPDATE plannable.outbox SET due_at = now() - interval '2 h' WHERE attempts = 0`,
  );
  await until(() => first.events.length > 0);
  await first.send([]);
  held.open();
  await first.settled(plan);
  expect(first.events).toEqual([
    {
      name: 'effect.overdue',
      reason: 'not_started',
      id: `${plan.plan_id}-16`,
      planId: plan.plan_id,
      type: 'mail',
      attempts: 0,
      count: 4,
    },
  ]);
  expect(first.logs).toEqual([expect.stringContaining('like 3 more of its type, is overdue')]);
});
