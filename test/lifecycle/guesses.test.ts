import { jest } from '@jest/globals';
import { HttpException } from '@nestjs/common';
import { createDatabase } from '../support/database.js';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';

const COUNT = 'UPDATE code SET attempts = attempts + 1';

const refusing = (status: number) => async (db) => {
  await db.query(COUNT);
  throw new HttpException('Wrong code.', status);
};
const accepting = (db) => db.query('DELETE FROM code');

let database, lab: Lab, other: Lab;
let callers = 0;
let caller: string;
beforeAll(async () => {
  database = await createDatabase();
  [lab, other] = [await startScriptedApp({ database }), await startScriptedApp({ database })];
  await lab.reset('CREATE TABLE code (id int PRIMARY KEY, attempts int); INSERT INTO code VALUES (1, 0)');
});
beforeEach(() => void (caller = `caller${++callers}`));
afterEach(() => void jest.restoreAllMocks());
afterAll(async () => {
  await Promise.all([lab.close(), other.close()]);
  await database.close();
});

function preview(handler, on = lab, as = caller) {
  on.use(handler);
  return on.as(as).post('/run/plan');
}

async function statuses(count: number, handler) {
  const seen = [];
  for (let at = 0; at < count; at++) seen.push((await preview(handler)).status);
  return seen;
}

it.each([
  ['a 400', refusing(400), 200],
  ['a 401', refusing(401), 401],
  ['a 403', refusing(403), 403],
  [
    'a 400, after a violation that it caught',
    async (db) => {
      await db.query(COUNT);
      await db.query('INSERT INTO code VALUES (1, 0)').catch(() => {});
      throw new HttpException('Wrong code.', 400);
    },
    200,
  ],
  ['an error of its own', (db) => db.query(COUNT).then(() => Promise.reject(new Error('Wrong code.'))), 500],
  [
    'block()',
    (db, plan) =>
      db.query(COUNT).then(() => plan.block({ code: 'wrong', message: 'Wrong code.', status: 422 })),
    200,
  ],
])(
  'after five previews that write and then refuse with %s, no answer is given on any instance',
  async (_name, handler, status) => {
    expect(await statuses(6, handler)).toEqual([status, status, status, status, status, 429]);
    const { body, headers } = await preview(accepting, other).expect(429);
    expect(body.code).toBe('too_many_attempts');
    expect(Number(headers['retry-after'])).toBeGreaterThan(800);
    await preview(accepting, other, 'someone else').expect(200);
  },
);

it('guesses that are made side by side get five answers', async () => {
  const answers = await Promise.all(
    Array.from({ length: 30 }, (_, at) => preview(refusing(401), at % 2 ? lab : other)),
  );
  expect(answers.filter(({ status }) => status !== 429)).toHaveLength(5);
});

it('a caller who is locked out cannot run the handler, until 15 minutes have passed', async () => {
  await statuses(5, refusing(400));
  const handler = jest.fn(accepting);
  await preview(handler).expect(429);
  expect(handler).not.toHaveBeenCalled();
  const later = Date.now() + 15 * 60_000;
  jest.spyOn(Date, 'now').mockReturnValue(later);
  expect((await preview(handler).expect(200)).body.status).toBe('ready');
});

it.each([
  ['a 404', refusing(404)],
  ['a 409', refusing(409)],
  ['a refusal with no write', () => Promise.reject(new HttpException('No.', 400))],
  ['a write that the handler rolled back', (db) => db.transaction(refusing(400))],
  ['a predicted violation', (db) => db.query(COUNT).then(() => db.query('INSERT INTO code VALUES (1, 0)'))],
  ['a statement that the library refuses', (db) => db.query(COUNT).then(() => db.query('TRUNCATE code'))],
])('%s is no guess', async (_name, handler) => {
  expect(await statuses(7, handler)).toEqual(Array(7).fill(200));
});
