import fc from 'fast-check';
import { assertAllOperationsVerified, laws, verifyOperation } from 'nestjs-plannable/testing';
import { addItem, Item, post, useItemsApp, type Handler } from './items-app.js';

const shop = useItemsApp();
const mailOnly: Handler = async ({ mail }) => {
  await mail.send('ada');
};
const blocked: Handler = ({ plan }) => plan.block({ code: 'closed', message: 'Closed.' });

it('lists the operations that no paired test has passed for', async () => {
  const { app } = shop.served;
  const quiet = { request: () => post(1, '/quiet'), numRuns: 1 };
  await expect(verifyOperation({ ...shop.given(blocked), ...quiet })).rejects.toThrow('vacuous');
  await expect(assertAllOperationsVerified(app)).rejects.toThrow('- quiet (Routes.quiet)');

  await verifyOperation({ ...shop.given(addItem), ...quiet });
  await expect(assertAllOperationsVerified(app, { except: ['run', 'planned'] })).rejects.toThrow(
    /test:\n- method \(Service.run\)$/,
  );
  await assertAllOperationsVerified(app, { except: ['run', 'planned', 'method'] });
});

it('refuses to run in production, before it arranges anything', async () => {
  const options = { ...shop.given(addItem), arrange: () => Promise.reject(new Error('arranged')) };
  const { NODE_ENV } = process.env;
  process.env.NODE_ENV = 'production';
  try {
    await expect(verifyOperation(options)).rejects.toThrow('NODE_ENV=production');
    await expect(laws.previewLeavesNoTrace({ ...options, request: post(1) })).rejects.toThrow(
      'NODE_ENV=production',
    );
  } finally {
    process.env.NODE_ENV = NODE_ENV;
  }
});

it.each<[string, Handler, object, RegExp]>([
  ['no case is executable', blocked, {}, /vacuous.*none was executable.*closed/],
  ['no case changes anything', () => 'nothing', {}, /vacuous.*none changed anything/],
  ['the caller cannot sign in', addItem, { request: () => ({ ...post(1), headers: {} }) }, /vacuous.*401/],
  ['the other caller cannot sign in', addItem, { otherCaller: {} }, /otherCaller with 401/],
  [
    'the route does not exist',
    addItem,
    { request: () => post(1, '/nope') },
    /POST \/nope is no plannable operation/,
  ],
  [
    'the operation does not exist',
    addItem,
    { request: () => ({ operation: 'nope', args: [], caller: 1 }) },
    /nope is no plannable/,
  ],
  ['a law does not exist', addItem, { laws: ['nope'] }, /no law called nope/],
  ['no law is chosen', addItem, { laws: [] }, /laws option is empty/],
  [
    'arrange throws',
    addItem,
    { arrange: (manager) => manager.query('DELETE FROM log').then(() => manager.query('oops')) },
    /syntax error.*State: \[\]/s,
  ],
  [
    'no state can be stored',
    addItem,
    { numRuns: 1, arrange: (manager) => manager.insert(Item, {}) },
    /broke a constraint/,
  ],
])('fails, saying why, when %s', async (_name, handler, options, message) => {
  await expect(verifyOperation({ ...shop.given(handler), ...options })).rejects.toThrow(message);
});

it('fails a single example that a law does not apply to', async () => {
  const example = { app: shop.given(blocked).app, request: post(1) };
  await expect(laws.planEqualsExecution(example)).rejects.toThrow('vacuous');
  await expect(laws.otherCallerIsRefused(example)).rejects.toThrow('needs the otherCaller');
  shop.given(addItem);
  await expect(laws.stalePlanIsRefused({ ...example, request: post(1) })).rejects.toThrow('vacuous');
});

it('starts each case from the same rows and sequences, and skips states that break a constraint', async () => {
  const ids = new Set();
  const arrange = async (manager, stock) => ids.add((await manager.save(Item, { stock })).id);
  const state = fc.constantFrom(null, 1);
  expect(await verifyOperation({ ...shop.given(addItem), state, arrange })).toEqual({
    cases: 5,
    executable: 5,
    changing: 5,
  });
  expect([...ids]).toEqual([2]);
});

it('lets runs that start together take turns', async () => {
  const options = { ...shop.given(addItem), numRuns: 2 };
  expect(await Promise.all([verifyOperation(options), verifyOperation(options)])).toMatchObject([
    { cases: 2 },
    { cases: 2 },
  ]);
});

it('fakes effects by default, and only during the run', async () => {
  await verifyOperation(shop.given(mailOnly));
  expect(shop.sent).toEqual([]);

  await shop.served.app.get(shop.Mail).send('later');
  await shop.served.dataSource.query(`DELETE FROM log WHERE line = 'mailed'`);
  expect(shop.sent).toEqual(['later']);
});

it('makes real effects on request, whose own writes and effects break no law', async () => {
  await verifyOperation({ ...shop.given(mailOnly), effects: 'real', numRuns: 1 });
  expect(shop.sent).toEqual(['ada', 'ada']);
});
