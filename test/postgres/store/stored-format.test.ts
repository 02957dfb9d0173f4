import { readdirSync, readFileSync } from 'node:fs';
import { jest } from '@jest/globals';
import { DeadLetters } from 'nestjs-plannable';
import { DataSource } from 'typeorm';
import { createDatabase } from '../../support/database.js';
import { HIDDEN, Letter, startLettersApp, type Office } from '../../support/letters-app.js';
import { Printer, startReceipts } from './receipts-app.js';

const FOLDER = 'test/postgres/store/fixture';

/** Gives the tests of the enclosing `describe` an app on the rows of a fixture, soon after they were recorded. */
function useFixture({ recordedAt, schema, rows }, start) {
  let database, app;
  beforeAll(async () => {
    database = await createDatabase();
    const loader = await new DataSource({
      ...database.options,
      entities: [Letter],
      synchronize: true,
    }).initialize();
    await loader.query(schema);
    for (const [table, contents] of Object.entries(rows)) {
      await loader.query(
        `INSERT INTO ${table} OVERRIDING SYSTEM VALUE SELECT * FROM json_populate_recordset(NULL::${table}, $1)`,
        [JSON.stringify(contents)],
      );
    }
    await loader.query(`UPDATE plannable.outbox SET due_at = 'epoch' WHERE due_at IS NOT NULL`);
    await loader.destroy();
    // A plan's expiry is inside its encrypted record, so it is the clock that goes back.
    const now = Date.now;
    const elapsed = now() - recordedAt;
    jest.spyOn(Date, 'now').mockImplementation(() => now() - elapsed);
    app = await start({ database, options: { retention: { interval: 3_600_000 } } });
  });
  afterAll(async () => {
    jest.restoreAllMocks();
    await app?.close();
    await database.close();
  });
}

const read = (name: string) => JSON.parse(readFileSync(`${FOLDER}/${name}`, 'utf8'));

describe('receipts-v1.json', () => {
  const fixture = read('receipts-v1.json');
  let app;
  useFixture(fixture, async (setup) => (app = await startReceipts(setup)));

  it("executes a plan whose effect has a class instance and a clock's time, and delivers it as a direct call would", async () => {
    await app.http.post(fixture.plans.ready.links.execute).expect(200);
    expect(app.app.get(Printer).printed).toEqual(['"12.50"']);
  });

  it('repeats an execution without the cookie that was stored with it', async () => {
    const { body, text, headers } = await app.http.post(fixture.plans.executed.links.execute).expect(200);
    expect([body.replayed, text.includes('live-session'), headers['set-cookie']]).toEqual([
      true,
      false,
      undefined,
    ]);
  });
});

describe.each(readdirSync(FOLDER).filter((name) => name.startsWith('stored-')))('%s', (name) => {
  const fixture = read(name);
  const { plans } = fixture;
  let office: Office;
  useFixture(fixture, async (setup) => (office = await startLettersApp(setup)));

  const sentFor = (batch: string) => office.room.sent.filter(({ to }) => to.startsWith(batch));

  it.each([
    ['ready', 1],
    ['long', 25],
  ])('opens, executes and delivers the %s plan', async (batch, count) => {
    const { plan, planned, manifest } = await office.readAll(plans[batch]);
    expect(plan).toMatchObject(plans[batch]);
    expect(planned[0].flatMap((page) => page.rows)).toHaveLength(count);
    expect(manifest.count).toBe(1);
    expect((await office.execute(plan)).body).toMatchObject({ replayed: false });
    await office.settled(plan);
    expect([await office.count(batch), sentFor(batch).length]).toEqual([count, count]);
  });

  it('charges a new plan to its caller in the upgraded schema', async () => {
    const charged = fixture.rows['plannable.charge']?.length ?? 0;
    await office.preview('new');
    expect(await office.dataSource.query('SELECT plans FROM plannable.usage')).toEqual([
      { plans: charged + 1 },
    ]);
  });

  it('replays the executed plan, delivers its pending effects, and retries its dead letter', async () => {
    const plan = plans.executed;
    expect((await office.execute(plan).expect(200)).body).toMatchObject({
      replayed: true,
      result: { body: { password: HIDDEN } },
    });
    expect((await office.readAll(plan)).current[0].flatMap((page) => page.rows)).toHaveLength(22);
    await office.settled(plan);
    const letters = office.app.get(DeadLetters);
    const [dead] = await letters.list();
    expect(dead.error).toContain('The receiver is down.');
    await letters.retry(dead.id);
    await office.settled(plan);
    expect(sentFor('executed')).toEqual(
      [...Array.from({ length: 20 }, (_, n) => n + 2), 1].map((n) => ({
        to: `executed.${n}`,
        password: HIDDEN,
        key: `${plan.plan_id}-${n}`,
      })),
    );
  });
});
