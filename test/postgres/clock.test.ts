import { Injectable } from '@nestjs/common';
import { jest } from '@jest/globals';
import { Effect } from 'nestjs-plannable';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';

const SCHEMA = `
  CREATE TABLE invoice (id int PRIMARY KEY, cents bigint, due timestamptz, note text);
  CREATE TABLE payout (id int PRIMARY KEY, cents bigint, due timestamptz, expires_at bigint, second timestamptz(0), data jsonb);
  CREATE VIEW open_invoice AS SELECT id, cents, now() AS seen FROM invoice;
  INSERT INTO invoice VALUES (1, ${Math.floor(Date.now() / 1000) + 1_000_000}, '2030-01-01T00:00:00Z', '');
  INSERT INTO payout (id) VALUES (9);
  CREATE FUNCTION next_week() RETURNS timestamptz STABLE LANGUAGE sql AS 'SELECT now() + make_interval(weeks => 1)'`;

const DRIFT = `UPDATE invoice SET cents = cents + 2, due = due + interval '2 s'`;
const HOUR = 3_600_000;

@Injectable()
class Reminders {
  @Effect() async send(_data): Promise<void> {}
}

/** Puts this process's clock so many milliseconds ahead. */
const skew = (by: number) =>
  jest.useFakeTimers({
    now: Date.now() + by,
    doNotFake: [
      'hrtime',
      'nextTick',
      'performance',
      'queueMicrotask',
      'setImmediate',
      'clearImmediate',
      'setInterval',
      'clearInterval',
      'setTimeout',
      'clearTimeout',
    ],
  });

describe.each(['serializable', 'snapshot'])('under %s', (isolation) => {
  let lab: Lab;
  const send = (data) => lab.app.get(Reminders).send(data);
  const payouts = () => lab.dataSource.query('TABLE payout');
  const invoice = async (db) => (await db.query('TABLE invoice'))[0];
  beforeAll(
    async () => void (lab = await startScriptedApp({ plannable: { isolation }, providers: [Reminders] })),
  );
  beforeEach(() => lab.reset(SCHEMA));
  afterEach(() => void jest.useRealTimers());
  afterAll(() => lab.close());

  const copies = [
    'INSERT INTO payout (id, cents) SELECT id, cents FROM invoice',
    'INSERT INTO payout (id, due) SELECT id, due FROM invoice',
    `INSERT INTO payout (id, due) SELECT id, due + interval '30 days' FROM invoice`,
    'INSERT INTO payout (id, cents) VALUES (1, (SELECT sum(cents) FROM invoice))',
    `INSERT INTO payout (id, data) SELECT id, jsonb_build_object('cents', cents, 'at', now(), 'key', gen_random_uuid()) FROM invoice`,
    'INSERT INTO payout (id, cents, due) SELECT id, cents, seen FROM open_invoice',
    'WITH owed AS (TABLE invoice) INSERT INTO payout (id, cents, second) SELECT id, cents, CURRENT_TIMESTAMP(0) FROM owed',
    'UPDATE payout SET cents = i.cents FROM invoice i WHERE i.id = 1',
    'UPDATE payout SET (cents, due) = (SELECT cents, due FROM invoice)',
    'UPDATE payout SET due = greatest(now(), (SELECT due FROM invoice))',
  ];

  it.each(copies)('the rows that a write copies from are reads: %s', async (sql) => {
    const plan = await lab.preview((db) => db.query(sql));
    const { body: manifest } = await lab.http.get(plan.links.manifest);
    expect(manifest.reads).toContainEqual(
      expect.objectContaining({ tables: ['invoice'], checked_by: 'digest' }),
    );
    const before = await payouts();
    await lab.dataSource.query(DRIFT);
    skew(3000);
    expect([(await lab.execute(plan)).body.code, await payouts()]).toEqual(['plan_stale', before]);
  });

  it.each(copies.filter((sql) => !sql.includes('owed')))(
    'a column that is not copied may change: %s',
    async (sql) => {
      const plan = await lab.preview((db) => db.query(sql));
      await lab.dataSource.query(`UPDATE invoice SET note = 'seen'`);
      await lab.execute(plan).expect(200);
    },
  );

  it.each([
    [
      'an amount that was read',
      async (db) => db.query('INSERT INTO payout (id, cents) VALUES (1, $1)', [(await invoice(db)).cents]),
    ],
    [
      'an amount computed from one',
      async (db) =>
        db.query('INSERT INTO payout (id, cents) VALUES (1, $1)', [(await invoice(db)).cents - 500]),
    ],
    [
      'a date that was read',
      async (db) =>
        db.query('INSERT INTO payout (id, due, second) VALUES (1, $1, $2)', [
          (await invoice(db)).due,
          new Date(),
        ]),
    ],
    ...[24 * HOUR, 30 * 24 * HOUR].map((later) => [
      `a date ${later / HOUR} hours after one that was read`,
      async (db) => {
        await db.query('INSERT INTO invoice VALUES (2, 1, NULL)');
        const [{ due }] = await db.query('SELECT due FROM invoice ORDER BY id');
        await db.query('INSERT INTO payout (id, due) VALUES (1, $1)', [new Date(+due + later)]);
      },
    ]),
    [
      'a date in an effect',
      async (db) => {
        await send({ due: (await invoice(db)).due });
      },
    ],
    [
      'a date copied from rows that the request has changed',
      async (db) => {
        await db.query(`INSERT INTO invoice VALUES (2, 1, NULL)`);
        await db.query(
          `INSERT INTO payout (id, due, second) SELECT id, due + interval '1 day', $1 FROM invoice`,
          [new Date()],
        );
      },
    ],
  ])('%s does not drift', async (_name, handler) => {
    const [plan, before] = [await lab.preview(handler), await payouts()];
    await lab.dataSource.query(DRIFT);
    skew(3000);
    expect([(await lab.execute(plan)).status, await payouts()]).toEqual([409, before]);
  });

  describe.each([60_000, -2000])('on an instance whose clock is %i ms ahead of the preview', (by) => {
    it.each([
      [
        'the present time',
        (db) => db.query('INSERT INTO payout (id, due, second) VALUES (1, $1, $1)', [new Date()]),
      ],
      [
        'a time in the text of the statement',
        (db) => db.query(`UPDATE payout SET due = '${new Date().toISOString()}'`),
      ],
      [
        'a time computed from it in SQL',
        (db) =>
          db.query(
            `INSERT INTO payout (id, due) SELECT id, $1::timestamptz + interval '1 day' FROM invoice`,
            [new Date()],
          ),
      ],
      [
        'seconds in a column that is named for a time',
        (db) => db.query('UPDATE payout SET expires_at = $1', [Math.floor((Date.now() + HOUR) / 1000)]),
      ],
      [
        'milliseconds under such a key',
        (db) => db.query('UPDATE payout SET data = $1', [{ validUntil: Date.now() + HOUR }]),
      ],
      ['a time from a function of the app', (db) => db.query('UPDATE payout SET due = next_week()')],
      ['the present time in a file name', () => send(`report-${Date.now()}.pdf`).then(() => {})],
      [
        "the database's time, passed on to an effect",
        async (db) => {
          await send(
            await db.query(`INSERT INTO payout (id, due) VALUES (1, now() + interval '1 day') RETURNING due`),
          );
        },
      ],
      [
        "the database's time, read and then written",
        async (db) => db.query('UPDATE payout SET due = $1', [(await db.query('SELECT now()'))[0].now]),
      ],
    ])('%s may shift', async (_name, handler) => {
      const plan = await lab.preview(handler);
      skew(by);
      expect((await lab.execute(plan)).body).toMatchObject({ mode: 'execute' });
    });
  });
});
