import { DeadLetters } from 'nestjs-plannable';
import { Keyring } from '../../../lib/postgres/store/keyring.js';
import { SECRET } from '../../support/app.js';
import { createDatabase } from '../../support/database.js';
import { until } from '../../support/until.js';
import { HIDDEN, useLettersApps, type Office } from '../../support/letters-app.js';

const NEXT = 'the next secret, which is long enough too';
const AGE_OUTCOMES = `UPDATE plannable.outcome SET decided_at = now() - interval '25 h'`;
const start = useLettersApps();
let database;

beforeAll(async () => (database = await createDatabase()));
afterAll(() => database.close());

async function fresh(options = {}) {
  const office = await start({ database, options });
  await office.dataSource.query(`TRUNCATE letter, plannable.plan, plannable.page, plannable.outcome,
    plannable.execution, plannable.attempt, plannable.outbox`);
  return office;
}

async function decrypted({ dataSource }: Office) {
  const rows = await dataSource.query(`
    SELECT id || '/script' AS place, script::text AS sealed FROM plannable.plan WHERE script IS NOT NULL
    UNION ALL SELECT id || '/record', record::text FROM plannable.plan
    UNION ALL SELECT plan_id || '/' || name, contents::text FROM plannable.page
    UNION ALL SELECT plan_id || '/execution', record::text FROM plannable.execution
    UNION ALL SELECT plan_id || '/effect.' || position, args::text FROM plannable.outbox WHERE args IS NOT NULL`);
  const keyring = new Keyring([SECRET]);
  return JSON.stringify(rows.map(({ place, sealed }) => keyring.open(place, sealed)));
}

it('deletes expired plans and decisions on its own, and keeps the rest', async () => {
  const office = await fresh({ retention: { interval: 20 } });
  const [old, done] = [await office.preview('a', { count: 25 }), await office.run('b')];
  await office.http
    .post('/decisions')
    .send({ reserve: ['desk'] })
    .expect(200);
  await office.dataSource.query(`UPDATE plannable.decision SET expires_at = now() - interval '2 h';
    UPDATE plannable.plan SET expires_at = now() - interval '2 h'`);
  await until(async () => (await office.http.get(old.links.self)).status === 404);
  const ready = await office.preview('c');
  await office.sweep();
  expect(
    await office.dataSource.query(`SELECT plan_id FROM plannable.page
      UNION ALL SELECT id FROM plannable.decision UNION ALL SELECT decision_id FROM plannable.reservation`),
  ).toEqual([]);
  expect((await office.execute(done).expect(200)).body.result.body).toEqual({ password: HIDDEN });
  await office.execute(ready).expect(200);
});

it('erases hidden values and results, while pages and manifests read the same', async () => {
  const office = await fresh({ retention: { deleteAfter: 48 * 3_600_000 } });
  const [stale, revoked] = [
    await office.preview('a', { count: 520 }),
    await office.preview('b', { count: 25 }),
  ];
  const done = await office.run('a', { count: 25 });
  await office.execute(stale).expect(409);
  await office.http.delete(revoked.links.self).expect(200);
  const readAll = () => Promise.all([stale, revoked, done].map((plan) => office.readAll(plan)));
  const before = await readAll();
  expect(before[0].planned[0].flatMap(({ rows }) => rows)).toHaveLength(520);
  expect(await decrypted(office)).toContain(HIDDEN);

  await office.dataSource.query(AGE_OUTCOMES);
  await Promise.all([office.sweep(), office.sweep()]);
  expect(await decrypted(office)).not.toContain(HIDDEN);
  expect(await readAll()).toEqual(before);
  expect((await office.execute(done).expect(200)).body).toMatchObject({
    replayed: true,
    result: { status: 201, body: { $erased: true } },
  });
  expect(await office.count('a')).toBe(25);
});

it('leaves a plan to the instances that have its secret', async () => {
  const first = await fresh();
  const plan = await first.run('a', { count: 25 });
  const before = await first.readAll(plan);
  await first.dataSource.query(AGE_OUTCOMES);
  await first.close();
  const stranger = await start({ database, options: { secret: NEXT } });
  await stranger.sweep();
  await stranger.close();
  expect(await (await start({ database })).readAll(plan)).toEqual(before);
});

it('moves everything to the newest secret, so that the old one can go', async () => {
  const first = await fresh({ delivery: { attempts: 1 } });
  const [ready, stale] = [await first.preview('a', { count: 25 }), await first.preview('b')];
  first.room.onSend = () => Promise.reject(new Error('down'));
  const done = await first.run('b', { count: 110 });
  await first.execute(stale).expect(409);
  const { body: decision } = await first.http.post('/decisions').send({}).expect(200);
  const { history } = await first.get(stale.links.manifest);
  await first.close();

  const both = await start({ database, options: { secret: [NEXT, SECRET] } });
  await both.sweep();
  const before = await both.readAll(done);
  await both.close();

  const last = await start({ database, options: { secret: NEXT } });
  expect(await last.readAll(done)).toEqual(before);
  expect((await last.get(stale.links.manifest)).history).toEqual(history);
  expect((await last.execute(stale).expect(409)).body.code).toBe('plan_stale');
  await last.get(`/decisions/${decision.decision_id}`);
  await last.execute(ready).expect(200);
  const letters = last.app.get(DeadLetters);
  const dead = await letters.list({ limit: 200 });
  expect(dead.filter(({ error }) => error?.includes('down'))).toHaveLength(110);
  await letters.retry(dead[109].id);
  await until(() => last.room.sent.some(({ to, password }) => to === 'b.109' && password === HIDDEN));
});

it('erases and rotates past a damaged value', async () => {
  const first = await fresh();
  const [damaged, sound] = [await first.run('a'), await first.run('b')];
  await first.dataSource.query(`${AGE_OUTCOMES};
    UPDATE plannable.plan SET script = script || 'x', record = record || 'x' WHERE id = '${damaged.plan_id}'`);
  await first.close();
  const both = await start({ database, options: { secret: [NEXT, SECRET] } });
  await both.sweep();
  await both.close();
  const last = await start({ database, options: { secret: NEXT } });
  expect(await last.dataSource.query('SELECT id FROM plannable.plan WHERE script IS NOT NULL')).toEqual([]);
  expect((await last.execute(sound).expect(200)).body.result.body).toEqual({ $erased: true });
});
