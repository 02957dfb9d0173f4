import { Controller, Inject, Post, UseGuards } from '@nestjs/common';
import { DeadLetters, Plannable } from 'nestjs-plannable';
import { Column, DataSource, Entity, PrimaryColumn } from 'typeorm';
import { NameGuard, SECRET } from '../support/app.js';
import { describeOnServer, gate, Letter, useLettersApps, type Office } from '../support/letters-app.js';

const start = useLettersApps();
const TABLES = ['plan', 'page', 'outcome', 'execution', 'outbox', 'attempt', 'approval', 'charge', 'usage'];

const age = ({ dataSource }: Office, interval: string) =>
  dataSource.query(`UPDATE plannable.outcome SET decided_at = decided_at - interval '${interval}';
    UPDATE plannable.plan SET expires_at = expires_at - interval '${interval}';
    UPDATE plannable.charge SET ends_at = ends_at - interval '${interval}'`);

async function tablesInUse({ dataSource }: Office) {
  const selects = TABLES.map((table) => `SELECT '${table}' AS name FROM plannable.${table}`);
  return (await dataSource.query(selects.join(' UNION '))).map(({ name }) => name);
}

async function storedBytes({ dataSource }: Office) {
  const [{ bytes }] = await dataSource.query(`SELECT sum(size)::int AS bytes FROM (
    SELECT length(record) + coalesce(length(script), 0) AS size FROM plannable.plan
    UNION ALL SELECT length(contents) FROM plannable.page
    UNION ALL SELECT length(record) FROM plannable.execution) sizes`);
  return bytes;
}

describe('the quota of open plans', () => {
  it('refuses one more, says when to come back, and leaves other callers alone', async () => {
    const office = await start({ options: { quota: { plans: 2 } } });
    const keyed = { headers: { 'Idempotency-Key': 'first' } };
    const first = await office.preview('a', keyed);
    await office.preview('b');
    const { body, headers } = await office.tryPreview('c').expect(429);
    expect(body).toMatchObject({ code: 'quota_exceeded', repair: expect.stringContaining('quota.plans') });
    expect(Number(headers['retry-after'])).toBe(body.retry_after);
    expect(body.retry_after).toBeGreaterThan(200);
    expect(body.retry_after).toBeLessThanOrEqual(300);
    expect((await office.preview('a', keyed)).plan_id).toBe(first.plan_id);
    await office.as('bob').post('/letters/plan').send({ batch: 'd', password: 'x' }).expect(200);
    expect(await office.dataSource.query('SELECT FROM plannable.plan')).toHaveLength(3);
  });

  it('has room again once a plan is executed, revoked, stale or expired', async () => {
    const office = await start({ options: { quota: { plans: 1 } } });
    const endings = [
      (plan) => office.execute(plan).expect(200),
      (plan) => office.http.delete(plan.links.self).expect(200),
      async (plan) => {
        await office.http.post('/letters').send({ batch: 'a', password: 'x' }).expect(201);
        await office.execute(plan).expect(409);
      },
      () => age(office, '6 min'),
    ];
    for (const end of endings) {
      const plan = await office.preview('a');
      await office.tryPreview('b').expect(429);
      await end(plan);
    }
    await office.preview('a');
  });
});

describe('the quota of bytes', () => {
  const options = { quota: { bytes: 200_000 } };

  it('ends a loop that previews and revokes, until its plans are deleted', async () => {
    const office = await start({ options });
    const answers: unknown[] = [];
    for (let turn = 0; turn < 12; turn++) {
      const { status, body } = await office.tryPreview('a', { count: 300 });
      answers.push(body);
      if (status === 200) await office.http.delete(body.links.self).expect(200);
    }
    expect([answers[1], answers.at(-1)]).toMatchObject([
      { status: 'ready' },
      { status: 429, code: 'quota_exceeded', repair: expect.stringContaining('quota.bytes') },
    ]);
    expect(await storedBytes(office)).toBeLessThanOrEqual(200_000);

    await age(office, '61 min');
    await office.sweep();
    expect(await tablesInUse(office)).toEqual([]);
    await office.preview('a', { count: 300 });
  });

  it('admits any one plan, and does not count those that were executed', async () => {
    const office = await start({ options: { quota: { bytes: 1 } } });
    for (const batch of ['a', 'b', 'c']) await office.run(batch);
    expect(office.room.sent).toHaveLength(3);
  });
});

describe('retention', () => {
  it('deletes revoked and stale plans as it does expired ones, and keeps executed ones', async () => {
    const office = await start();
    const [revoked, stale] = [await office.preview('a', { count: 25 }), await office.preview('a')];
    const done = await office.run('a');
    await office.http.delete(revoked.links.self).expect(200);
    await office.execute(stale).expect(409);
    await office.sweep();
    await office.execute(revoked).expect(409);

    await age(office, '10 years');
    await office.sweep();
    for (const plan of [revoked, stale]) await office.execute(plan).expect(404);
    expect((await office.execute(done).expect(200)).body.replayed).toBe(true);
    expect(await office.dataSource.query('SELECT plan_id FROM plannable.page')).toEqual([
      { plan_id: done.plan_id },
    ]);
  });

  it('deletes an executed plan after its lifetime, but not before its effects are delivered', async () => {
    const office = await start({
      options: {
        retention: { deleteExecutedAfter: 86_400_000 },
        delivery: { attempts: 1, pollInterval: 20 },
      },
    });
    office.room.onSend = (to) => to === 'a.0' && Promise.reject(new Error('down'));
    const plan = await office.run('a', { count: 25 });
    await age(office, '25 h');
    await office.sweep();
    await office.get(plan.links.self);

    office.room.onSend = () => undefined;
    const letters = office.app.get(DeadLetters);
    await letters.retry((await letters.list())[0].id);
    await office.settled(plan);
    await office.sweep();
    expect(await tablesInUse(office)).toEqual([]);
    await office.execute(plan).expect(404);
    expect(await office.count('a')).toBe(25);
  });

  it('takes less room for a plan once it is erased, under a new secret too', async () => {
    const office = await start();
    await office.run('a', { count: 200 });
    const before = await storedBytes(office);
    await age(office, '25 h');
    await office.sweep();
    const erased = await storedBytes(office);
    expect(erased).toBeLessThan(before / 2);

    const secret = ['the next secret, which is long enough too', SECRET];
    await (await start({ database: office.database, options: { secret } })).sweep();
    expect(await storedBytes(office)).toBe(erased);
  });

  it('takes no more room for erased rows that are narrower than their revisions', async () => {
    @Entity('tick')
    class Tick {
      @PrimaryColumn('int') id: number;
      @Column('int') n: number;
    }
    @Controller()
    class TicksController {
      constructor(@Inject(DataSource) private readonly dataSource: DataSource) {}

      @Post('clear')
      @UseGuards(NameGuard)
      @Plannable({ show: [Tick] })
      async clear() {
        await this.dataSource.query('DELETE FROM tick');
      }
    }
    const office = await start({ entities: [Letter, Tick], controllers: [TicksController] });
    await office.dataSource.query('INSERT INTO tick SELECT n, 1 FROM generate_series(1, 2000) n');
    const { body: plan } = await office.http.post('/clear/plan').expect(200);
    await office.execute(plan).expect(200);
    const [before, read] = [await storedBytes(office), await office.readAll(plan)];
    await age(office, '25 h');
    await office.sweep();
    expect(await storedBytes(office)).toBeLessThan(before);
    expect(await office.readAll(plan)).toEqual(read);
  });
});

describeOnServer('with requests side by side', () => {
  it('holds the quota across instances', async () => {
    const options = { quota: { plans: 5 } };
    const first = await start({ options });
    const offices = [first, await start({ options, database: first.database })];
    const answers = await Promise.all(
      Array.from({ length: 24 }, (_, at) => offices[at % 2].tryPreview(`${at}`)),
    );
    expect(answers.map(({ status }) => status).toSorted((a, b) => a - b)).toEqual([
      ...Array(5).fill(200),
      ...Array(19).fill(429),
    ]);
  });

  it('charges once for previews that share an Idempotency-Key', async () => {
    const office = await start({ options: { quota: { plans: 4 } } });
    const handlers = gate();
    office.room.onHandle = handlers.wait;
    const previews = [1, 2, 3].map(() => office.preview('a', { headers: { 'Idempotency-Key': 'same' } }));
    await handlers.reached(3);
    handlers.open();
    await Promise.all(previews);
    for (const batch of ['b', 'c', 'd']) await office.preview(batch);
    expect((await office.tryPreview('e')).status).toBe(429);
  });

  it('never executes a plan that was revoked and deleted while its execute was in the guards', async () => {
    const guards = gate();
    let holds = false;
    const office = await start({
      configure: (app) =>
        app.use('/letters', (_request, _response, next) => (holds ? void guards.wait().then(next) : next())),
    });
    const plan = await office.preview('a');
    holds = true;
    const executing = office.execute(plan).then(({ status }) => status);
    await guards.reached();
    await office.http.delete(plan.links.self).expect(200);
    await age(office, '2 h');
    await office.sweep();
    guards.open();
    expect([await executing, await office.count('a')]).toEqual([404, 0]);
  });

  it('does not delete a plan that expires while it is being executed', async () => {
    const office = await start();
    const plan = await office.preview('a');
    await age(office, '2 h');
    const handler = gate();
    office.room.onHandle = handler.wait;
    const executing = office.execute(plan).then(({ status }) => status);
    await handler.reached();
    await office.sweep();
    handler.open();
    expect([await executing, (await office.get(plan.links.self)).status]).toEqual([200, 'executed']);
  });
});
