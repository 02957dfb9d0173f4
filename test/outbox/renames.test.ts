import { findMethod } from '../../lib/nest/effects/method-lookup.js';
import { until } from '../support/until.js';
import { useSenders } from './senders-app.js';

const [mail, sms] = [{ type: 'mail' }, { type: 'sms' }];

describe('an app that has changed since its effects were stored', () => {
  const start = useSenders();

  /** Leaves the calls pending in one app, and starts another. */
  async function redeploy(before, calls: string[], after) {
    const old = await start(before, { backoff: 3_600_000 });
    old.onCall = () => Promise.reject(new Error('down'));
    const plan = await old.send(calls);
    await old.close();
    const app = await start(after);
    await app.makeDue();
    return { app, plan };
  }

  it.each([
    ['method', mail, { Mail: { post: mail } }, 'Mail.post'],
    ['provider', mail, { Post: { send: mail } }, 'Post.send'],
    ['unordered method', { ...mail, ordered: false }, { Post: { post: mail } }, 'Post.post'],
    ['method whose old name another has taken', mail, { Mail: { post: mail, send: sms } }, 'Mail.post'],
    ['type', mail, { Mail: { send: sms } }, 'Mail.send'],
  ])('delivers the pending calls of a renamed %s', async (_name, send, after, method) => {
    const { app, plan } = await redeploy({ Mail: { send } }, ['Mail.send(a)', 'Mail.send(b)'], after);
    await app.settled(plan);
    expect([app.calls, app.events]).toEqual([[`${method}(a)`, `${method}(b)`], []]);
  });

  it('compensates through a renamed method', async () => {
    const charge = { type: 'charge', inline: { placeholder: () => ({}), compensate: 'undo' } };
    const app = await start({ Billing: { take: charge, undo: null } });
    const { plan_id: id } = await app.plan(['Billing.take(1)']);
    const { intents } = (await app.runtime()).services.database;
    await intents.declare(id, [{ type: 'charge', target: 'Payments.refund', key: 'k' }], { joining: true });
    await app.dataSource.query('UPDATE plannable.intent SET due_at = now()');
    await until(() => app.calls.length > 0);
    expect(app.calls).toEqual(['Billing.undo(k)']);
  });

  it.each([
    ['other effects', { Sms: { text: sms } }],
    ['no effects', {}],
    ['two methods of the type', { A: { x: mail }, B: { y: mail } }],
  ])('reports an effect with no target once, and keeps it, in an app with %s', async (_name, after) => {
    const { app, plan } = await redeploy({ Mail: { send: mail } }, ['Mail.send(a)'], after);
    await until(() => app.events.length > 0);
    const { outbox } = (await app.runtime()).services.database;
    let checks = 0;
    const waitingFor = outbox.waitingFor.bind(outbox);
    outbox.waitingFor = (time) => (checks++, waitingFor(time));
    await until(() => checks >= 2);
    const [id, planId] = [`${plan.plan_id}-0`, plan.plan_id];
    expect(app.events).toEqual([
      { name: 'effect.no_target', id, planId, type: 'mail', target: 'Mail.send', attempts: 1, count: 1 },
    ]);
    expect(app.logs).toEqual([expect.stringContaining(`mail of ${planId} has no target in this app`)]);
    expect([app.calls, await app.states(plan)]).toEqual([[], ['pending']]);
  });

  it.each([true, false])("uses up no try of another app's effect (ordered: %s)", async (ordered) => {
    const both = { Sms: { text: { ...sms, ordered } }, Mail: { send: { ...mail, ordered } } };
    const { app, plan } = await redeploy(both, ['Sms.text(a)', 'Mail.send(b)'], { Sms: both.Sms });
    await until(() => app.events.length > 0);
    expect(await app.rows(plan)).toMatchObject([{ state: 'delivered' }, { attempts: ordered ? 0 : 1 }]);
    const other = await start({ Mail: both.Mail });
    await other.settled(plan);
    expect(other.calls).toEqual(['Mail.send(b)']);
  });
});

it.each([
  ['its own name among several of the type', ['A.x', 'A.y'], 'A.y', 'A.y'],
  ['the one that has kept the method', ['B.x', 'B.y'], 'A.y', 'B.y'],
  ['the one that has kept the provider', ['A.z', 'B.x'], 'A.y', 'A.z'],
  ['none if two have kept as much', ['A.z', 'B.y'], 'A.y', undefined],
])('a stored call gets %s', (_name, names, target, expected) => {
  const methods = names.map((name) => ({ name, type: 't' }));
  expect(findMethod(methods, { type: 't', target })).toBe(expected);
});

it("a stored event does not go to another broker's client, whose type the library chose", () => {
  const methods = [{ name: 'BILLING.emit', type: undefined }];
  expect(findMethod(methods, { type: 'event_emitted', target: 'ORDERS.emit' })).toBeUndefined();
});
