import { ConflictException } from '@nestjs/common';
import bcrypt from 'bcrypt';
import fc from 'fast-check';
import { verifyOperation } from 'nestjs-plannable/testing';
import { randomInt, randomUUID } from 'node:crypto';
import { LessThanOrEqual } from 'typeorm';
import { Account, addItem, Item, Note, post, useItemsApp, type Handler } from './items-app.js';

const notify: Handler = async (tools) => {
  const item = (await addItem(tools)) as Item;
  await tools.mail.send(`owner of ${item.id}`);
  return item;
};

const SOUND: Record<string, Handler> = {
  'a serial key, copied into an effect': notify,
  'uuid keys from the database': ({ db }) => db.save(Note, [{ item: { id: 1 } }, { item: { id: 1 } }]),
  'a uuid key from the app, in an effect with no description': async ({ db, mail }) => {
    const note = await db.save(Note, { id: randomUUID() });
    await mail.count(note, new Date());
    return note;
  },
  'clock values': async ({ db, n }) => {
    await db.updateAll(Note, { due: new Date(Date.now() + n * 86_400_000) });
    return { at: Date.now(), notes: await db.find(Note) };
  },
  'a password hash': async ({ db, n }) =>
    db.update(Account, 1, { passwordHash: await bcrypt.hash(`${n}`, 4) }),
  'a volatile column': ({ db }) => db.save(Note, { slug: Math.random().toString(36) }),
  'a stable value': async ({ db, plan, mail }) => {
    const label = plan.stable('label', () => Math.random().toString(36));
    await mail.send(label);
    return db.save(Item, [
      { stock: 1, label },
      { stock: 2, label },
    ]);
  },
  'a stable coin toss': ({ db, plan }) =>
    db.save(
      Item,
      [0, 1, 2].map((at) => ({ label: `${at}`, stock: plan.stable(`toss ${at}`, () => randomInt(2)) })),
    ),
  'a soft delete': ({ db }) => db.softDelete(Note, { version: 1 }),
  'a cascade': ({ db, n }) => db.delete(Item, { stock: LessThanOrEqual(n) }),
  'a change of key': ({ sql }) => sql('UPDATE item SET id = id + 100'),
  'a key that is used again': async ({ db, sql, n }) => {
    await db.delete(Item, 1);
    await sql('INSERT INTO item (id, stock) VALUES (1, $1)', [n]);
  },
  'a table without a key': async ({ sql, n }) => {
    await sql(`UPDATE log SET line = $1 WHERE line = 'twin'`, [`line ${n}`]);
    await sql('DELETE FROM log WHERE line IS NULL');
  },
  'a row without a key that is put back': async ({ sql }) => {
    await sql(`DELETE FROM log WHERE line = 'twin'`);
    await sql(`INSERT INTO log VALUES ('twin', '{"a": 1}')`);
  },
  partitions: async ({ sql, n }) => {
    await sql('UPDATE reading SET zone = $1 WHERE id = 1', [n]);
    await sql('INSERT INTO reading (zone) VALUES ($1)', [n]);
  },
  'a partition by its own name': ({ sql }) => sql('DELETE FROM reading_low'),
  'another schema, and unusual types': ({ sql }) =>
    sql(`UPDATE "Other"."odd one" SET tags = tags || 'z'::text, ratio = ratio / 3`),
  'a declared trigger': ({ sql, n }) => sql('INSERT INTO sale (amount) VALUES ($1) RETURNING *', [n]),
  'a trigger that is followed': ({ sql, n }) => sql('INSERT INTO refund (amount) VALUES ($1), (1)', [n]),
  'an upsert': ({ db, n }) => db.upsert(Item, { id: 1, stock: n }, ['id']),
  'a derived effect and a warning': async (tools) => {
    tools.plan.derive('restocked', { n: tools.n });
    tools.plan.warn({ code: 'large', message: 'The first of many.' });
    await addItem(tools);
  },
  'more rows than a page holds': ({ sql }) => sql('INSERT INTO item (stock) SELECT generate_series(1, 45)'),
};

const SOMETIMES_REFUSED: Record<string, Handler> = {
  'plans that are blocked': (tools) => {
    if (tools.n % 2) tools.plan.block({ code: 'odd', message: 'Odd.' });
    return addItem(tools);
  },
  'a refusal that rolls back': ({ db, n }) =>
    db.transaction(async (inner) => {
      await inner.save(Item, { stock: n });
      if (n % 2) throw new ConflictException();
    }),
};

async function expectSound(options) {
  const { cases, changing } = await verifyOperation(options);
  expect(cases).toBe(options.numRuns);
  expect(changing).toBeGreaterThan(0);
}

describe('no law flags', () => {
  const shop = useItemsApp();

  it.each(Object.entries(SOUND))('%s', (_name, handler) => expectSound(shop.given(handler)));

  it.each(Object.entries(SOMETIMES_REFUSED))('%s', async (_name, handler) => {
    const { executable } = await verifyOperation({ ...shop.given(handler), numRuns: 10 });
    expect(executable).toBeLessThan(10);
  });

  it("a provider's method", () =>
    expectSound({
      ...shop.given(notify),
      request: () => fc.nat(9).map((n) => ({ operation: 'method', args: [n], caller: 'ada' })),
      otherCaller: 'grace',
    }));

  it('times in a session that is not in UTC', async () => {
    const { dataSource } = shop.served;
    const runners = Array.from({ length: dataSource.options.poolSize ?? 10 }, () =>
      dataSource.createQueryRunner(),
    );
    await Promise.all(runners.map((runner) => runner.query(`SET TimeZone = 'Asia/Kolkata'`)));
    await Promise.all(runners.map((runner) => runner.release()));
    await expectSound(shop.given(SOUND['clock values']!));
    const again = runners.map(() => dataSource.createQueryRunner());
    await Promise.all(again.map((runner) => runner.query('RESET TimeZone')));
    await Promise.all(again.map((runner) => runner.release()));
  });
});

describe.each(['express', 'fastify'] as const)(
  'on %s, initialised but not listening, no law flags',
  (platform) => {
    const shop = useItemsApp({ platform });

    it.each(['/run', '/quiet', '/run?a=1'])('%s', async (path) => {
      await expectSound({ ...shop.given(notify), request: () => post(1, path), numRuns: 2 });
      expect(shop.served.app.getHttpServer().listening).toBe(false);
    });
  },
);
