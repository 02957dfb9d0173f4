import { Injectable } from '@nestjs/common';
import { Effect } from 'nestjs-plannable';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';

@Injectable()
class Mailer {
  @Effect({ type: 'mail' })
  async send(_text: string): Promise<void> {}
}

let lab: Lab;
beforeAll(async () => {
  lab = await startScriptedApp({
    providers: [Mailer],
    options: { limits: { rows: 10, effects: 3, bytes: 20_000, duration: 1500, body: 100 } },
  });
  await lab.reset(`
    CREATE TABLE t (id int PRIMARY KEY, text text); CREATE TABLE child (t int REFERENCES t ON DELETE CASCADE);
    INSERT INTO t SELECT generate_series(1, 11); INSERT INTO child SELECT 1 FROM generate_series(1, 10)`);
});
afterAll(() => lab.close());

const sending =
  (count: number, text = '') =>
  async () => {
    for (let sent = 0; sent < count; sent++) await lab.app.get(Mailer).send(text);
  };

describe('a run past a limit is blocked, with the option to raise:', () => {
  it.each([
    ['rows', 'in one statement', (dataSource) => dataSource.query(`UPDATE t SET text = 'x'`)],
    ['rows', 'by cascade', (dataSource) => dataSource.query('DELETE FROM t WHERE id = 1')],
    [
      'rows',
      'from a source that never ends',
      (dataSource) =>
        dataSource.query(
          'INSERT INTO t WITH RECURSIVE n(i) AS (SELECT 20 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n',
        ),
    ],
    [
      'rows',
      'over many statements',
      (dataSource) =>
        Promise.all(
          Array.from({ length: 11 }, (_, at) => dataSource.query('DELETE FROM t WHERE id = $1', [11 - at])),
        ),
    ],
    ['effects', 'deferred', sending(4)],
    ['effects', 'derived', (_dataSource, plan) => [1, 2, 3, 4].forEach((n) => plan.derive('thing', { n }))],
    [
      'bytes',
      'of rows',
      (dataSource) => dataSource.query(`UPDATE t SET text = repeat('x', 30000) WHERE id = 1`),
    ],
    ['bytes', 'of effect arguments', sending(1, 'x'.repeat(30_000))],
    ['duration', 'in the handler', () => new Promise(() => {})],
    ['duration', 'in the database', (dataSource) => dataSource.query('SELECT pg_sleep(2)')],
  ])('%s, %s', async (limit, _how, handler) => {
    const plan = await lab.preview(handler);
    expect(plan.plan_id).toBeNull();
    expect(plan.validation[0]).toMatchObject({
      code: 'limit_exceeded',
      repair: expect.stringContaining(`limits.${limit}`),
    });
  });

  it('body', async () => {
    const { body } = await lab.http
      .post('/run/plan')
      .send({ text: 'x'.repeat(200) })
      .expect(413);
    expect(body).toMatchObject({ code: 'body_too_large', repair: expect.stringContaining('limits.body') });
  });
});

it('a run exactly at the limits goes through', async () => {
  const { plan } = await lab.run(async (dataSource) => {
    await dataSource.query(`UPDATE t SET text = 'x' WHERE id <= 10`);
    await sending(3)();
  });
  expect([plan.changes[0].count, plan.effects[0].count]).toEqual([10, 3]);
});

it('a loop that rewrites one row counts it once', async () => {
  const { plan } = await lab.run(async (dataSource) => {
    for (let round = 0; round < 12; round++)
      await dataSource.query('UPDATE t SET text = $1 WHERE id = 1', [round]);
  });
  expect(plan.changes[0].count).toBe(1);
});
