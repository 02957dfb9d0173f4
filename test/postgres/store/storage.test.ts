import { migrationSql } from 'nestjs-plannable';
import { HTTP_RUNTIME } from '../../../lib/http/http-runtime.js';
import { startApp } from '../../support/app.js';
import { startScriptedApp, type Lab } from '../../support/scripted-app.js';
import { Book, entities, Mailer, SEED, until } from '../../support/books-and-shelves.js';

let lab: Lab;

beforeAll(async () => {
  lab = await startScriptedApp({
    entities,
    providers: [Mailer],
    plannable: { approval: () => true },
    options: { delivery: { attempts: 1 }, canApprove: () => true, canReserve: () => true },
  });
  await lab.reset(SEED);
});
afterAll(() => lab.close());

it('stores no byte of a request, row, result, argument, error or caller in the clear', async () => {
  const marker = 'planted-marker';
  const mailer = lab.app.get(Mailer);
  mailer.onSend = () => Promise.reject(new Error(marker));
  await lab.preview(async (db, plan) => {
    await db.manager.findBy(Book, { title: marker });
    const books = Array.from({ length: 30 }, () => ({ title: marker, shelfId: 1 }));
    await db.manager.insert(Book, books);
    await mailer.send(plan.stable('to', () => marker));
    return marker;
  });
  const http = lab.as(marker);
  const preview = async () => (await http.post(`/run/plan?q=${marker}`).send({ marker }).expect(200)).body;
  const [done, stale] = [await preview(), await preview()];
  for (const { links } of [done, stale])
    await lab.as(`${marker}-2`).post(`${links.self}/approve`).expect(200);
  await http.post(done.links.execute).expect(200);
  await http.post(stale.links.execute).expect(409);
  await until(async () => (await http.get(`${done.links.self}/effects`)).body.effects[0].delivery.dead === 1);

  const { body: decision } = await http
    .post('/decisions')
    .send({ reserve: [marker] })
    .expect(200);
  const { pool, decisions, guesses, intents } = (await lab.app.get(HTTP_RUNTIME).start()).services.database;
  await decisions.addInputs(decision.decision_id, { reads: [], sources: [{ name: marker }] });
  await pool.use((connection) => guesses.settle(connection, [marker, marker], true));
  await intents.declare(stale.plan_id, [{ type: marker, target: marker, key: marker }], { joining: true });

  const tables = await lab.dataSource.query(`SELECT tablename FROM pg_tables WHERE schemaname = 'plannable'`);
  expect(tables.length).toBeGreaterThan(1);
  for (const { tablename } of tables) {
    const rows = await lab.dataSource.query(`SELECT * FROM plannable.${tablename}`);
    expect(rows).not.toEqual([]);
    const stored = rows.flatMap(Object.values).join('\n');
    expect(stored).not.toContain(marker);
    expect(stored).not.toContain(Buffer.from(JSON.stringify({ marker })).toString('base64'));
  }
});

it('does not open a record that was moved to another plan', async () => {
  const [a, b] = [await lab.preview(() => 1), await lab.preview(() => 2)];
  await lab.dataSource.query(
    'UPDATE plannable.plan SET record = (SELECT record FROM plannable.plan WHERE id = $1) WHERE id = $2',
    [a.plan_id, b.plan_id],
  );
  expect((await lab.execute(b).expect(500)).body.code).toBe('execution_failed');
});

it('exports the SQL for the very schema that start-up makes, and then starts on it', async () => {
  const describeSchema = () =>
    lab.dataSource.query(`
      SELECT concat_ws(' ', c.relname, attname, format_type(atttypid, atttypmod), attnotnull, attstorage,
                       pg_get_expr(adbin, adrelid), pg_get_indexdef(c.oid)) AS line
      FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
      LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
      WHERE relnamespace = 'plannable'::regnamespace
      UNION ALL SELECT version::text FROM plannable.migration ORDER BY 1`);
  const atStartUp = await describeSchema();
  await lab.dataSource.query(`DROP SCHEMA plannable CASCADE; ${migrationSql()}`);
  expect(await describeSchema()).toEqual(atStartUp);
  const [{ max }] = await lab.dataSource.query('SELECT max(version) FROM plannable.migration');
  expect(migrationSql(max)).toBe('');

  const plan = await lab.preview(() => 1);
  await lab.app.close();
  const next = await startApp({ entities, database: lab.database });
  await next.http.get(plan.links!.self).expect(200, plan).then().finally(next.close);
});
