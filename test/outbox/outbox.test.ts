import { SECRET, startApp } from '../support/app.js';
import { blockers, startScriptedApp, type Lab } from '../support/scripted-app.js';
import { entities, Mailer, SEED, Shelf, until } from '../support/books-and-shelves.js';

const delivery = { attempts: 3, backoff: 1, pollInterval: 20 };
let lab: Lab;
let mailer: Mailer;

const sendAll = async () => {
  for (const to of ['a', 'b', 'c']) await mailer.send(to);
};

async function settled(plan, http = lab.http) {
  const read = async () => (await http.get(`${plan.links.self}/effects`).expect(200)).body.effects[0];
  await until(async () => (await read()).delivery.pending === 0);
  return read();
}

beforeAll(async () => {
  lab = await startScriptedApp({ entities, providers: [Mailer], options: { delivery } });
  mailer = lab.app.get(Mailer);
});
afterAll(() => lab.close());
beforeEach(async () => {
  mailer.reset();
  await lab.reset(SEED);
});

it('delivers after the commit', async () => {
  let seen;
  mailer.onSend = async () => (seen = await lab.dataSource.manager.findOneBy(Shelf, { id: 1 }));
  const { plan } = await lab.run(async (db) => {
    await mailer.send('a');
    await db.manager.update(Shelf, 1, { name: 'novels' });
  });
  await settled(plan);
  expect(seen.name).toBe('novels');
});

it('retries with the same key, and holds later effects back', async () => {
  mailer.onSend = (to) => to === 'b' && mailer.attempts.length < 4 && Promise.reject(new Error('down'));
  const { plan } = await lab.run(sendAll);
  expect((await settled(plan)).delivery).toEqual({ pending: 0, delivered: 3, skipped: 0, dead: 0 });
  expect(mailer.attempts.map(({ to }) => to)).toEqual(['a', 'b', 'b', 'b', 'c']);
  const keys = mailer.attempts.map(({ key }) => key);
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 1, 1, 1, 4]);
  expect(keys).not.toContain(undefined);
});

it('makes a dead letter of an effect that keeps failing, and goes on', async () => {
  mailer.onSend = (to) => to === 'b' && Promise.reject(new Error('down'));
  const { plan } = await lab.run(sendAll);
  expect((await settled(plan)).states).toEqual(['delivered', 'dead', 'delivered']);
  expect(mailer.attempts.map(({ to }) => to)).toEqual(['a', 'b', 'b', 'b', 'c']);
});

it('counts any rejection as a failure, also one that cannot be made a string', async () => {
  const reasons = [undefined, Object.create(null), Object.create(null)];
  mailer.onSend = () => Promise.reject(reasons.shift());
  const { plan } = await lab.run(async () => {
    await mailer.send('a');
  });
  expect((await settled(plan)).states).toEqual(['dead']);
  expect(mailer.attempts).toHaveLength(3);
});

it('delivers the arguments as they were at the call', async () => {
  const values = { at: new Date(5), big: 2n ** 70n, bytes: Buffer.from('x'), tags: new Set(['é\0']) };
  const { plan } = await lab.run(async (db) => {
    const shelf = await db.manager.findOneByOrFail(Shelf, { id: 1 });
    await mailer.send('a', { shelf, ...values });
    shelf.name = 'changed later';
  });
  await settled(plan);
  expect(mailer.attempts[0].payload).toStrictEqual({
    shelf: Object.assign(new Shelf(), { id: 1, name: 'fiction', version: 1 }),
    ...values,
  });
});

it('blocks a plan whose arguments cannot be stored', async () => {
  expect(
    blockers(
      await lab.preview(async () => {
        await mailer.send('a', () => 1);
      }),
    ),
  ).toEqual(['effect_not_serializable']);
});

it('leaves what a stopped instance could not deliver to another, across a change of secret', async () => {
  const shared = { entities, providers: [Mailer], database: lab.database };
  await lab.app.close();
  const first = await startScriptedApp({ ...shared, options: { delivery: { ...delivery, attempts: 1000 } } });
  mailer = first.app.get(Mailer);
  mailer.onSend = (to) => to === 'b' && Promise.reject(new Error('down'));
  const { plan } = await first.run(sendAll).finally(async () => {
    await until(() => mailer.attempts.length > 1);
    await first.close();
  });

  const second = await startApp({ ...shared, options: { delivery, secret: ['n'.repeat(32), SECRET] } });
  try {
    await settled(plan, second.http);
    const { attempts, sent } = second.app.get(Mailer);
    expect([mailer.sent, sent]).toEqual([['a'], ['b', 'c']]);
    expect(attempts[0].key).toBe(mailer.attempts[1].key);
  } finally {
    await second.close();
  }
});
