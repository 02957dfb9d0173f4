import { createDatabase } from '../support/database.js';
import { until } from '../support/until.js';
import { gate, useLettersApps } from '../support/letters-app.js';

const start = useLettersApps();
let database;

beforeAll(async () => (database = await createDatabase()));
afterAll(() => database.close());

it('finishes an execution that is under way, and turns new work away', async () => {
  const office = await start({ database });
  const [plan, later] = [await office.preview('a'), await office.preview('b')];
  const held = gate();
  office.room.onHandle = held.wait;
  const answer = office.execute(plan).then();
  await held.reached();
  const closing = office.close();
  const refused = await Promise.all([office.execute(later), office.tryPreview('c')]).finally(held.open);
  expect(refused.map(({ body }) => body.code)).toEqual(['busy', 'busy']);
  expect((await answer).status).toBe(200);
  await closing;
  expect(office.room.sent.map(({ to }) => to)).toEqual(['a.0']);
  await (await start({ database })).execute(later).expect(200);
});

it('finishes a delivery that is under way, and leaves the rest to the next instance', async () => {
  const office = await start({ database });
  const held = gate();
  office.room.onSend = held.wait;
  await office.execute(await office.preview('d', { count: 3 })).expect(200);
  const closing = office.close();
  await until(async () => (await office.tryPreview('e')).body.code === 'busy');
  held.open();
  await closing;
  const next = await start({ database });
  await until(() => next.room.sent.length === 2);
  expect([office, next].map(({ room }) => room.sent.map(({ to }) => to))).toEqual([['d.0'], ['d.1', 'd.2']]);
});
