import { Injectable } from '@nestjs/common';
import { Exclude } from 'class-transformer';
import { Effect, renderPlan } from 'nestjs-plannable';
import { Column, Entity, JoinTable, ManyToMany, PrimaryColumn, PrimaryGeneratedColumn } from 'typeorm';
import { blockers, startScriptedApp, type Lab } from '../../support/scripted-app.js';

const MARK = 'planted';
const HIDDEN = { $hidden: true };

class Bank {
  @Column({ default: 'Oslo' }) city: string;
  @Column({ default: MARK }) @Exclude() iban: string;
}

class Owned {
  @PrimaryGeneratedColumn() id: number;
  @Column({ default: MARK }) @Exclude({ toPlainOnly: true }) remark: string;
}

@Entity()
class Voucher {
  @PrimaryColumn() code: string;
  @Column({ unique: true }) value: string;
}

@Entity()
class Member extends Owned {
  @Column() name: string;
  @Column({ default: MARK, select: false }) answer: string;
  @Column({ default: MARK, name: 'k' }) apiKey: string;
  @Column({ generatedType: 'STORED', asExpression: `answer || '!'` }) echo: string;
  @Column(() => Bank) bank: Bank;
  @ManyToMany(() => Voucher) @JoinTable() vouchers: Voucher[];
}

@Entity()
class Card {
  @PrimaryGeneratedColumn() id: number;
  @Column() label: string;
  @Column({ default: MARK }) digits: string;
}

@Injectable()
class Mailer {
  @Effect({ type: 'plain' }) async plain(_text: string) {}
  @Effect({ type: 'described', describe: (to: string, _text: string) => ({ to }) })
  async described(_to: string, _text: string) {}
}

let lab: Lab;
let mailer: Mailer;
const logged: unknown[] = [];

beforeAll(async () => {
  const log = (...parts) => logged.push(parts.map(String));
  lab = await startScriptedApp({
    entities: [Member, Voucher, Card],
    providers: [Mailer],
    plannable: { show: [Member, { entity: Card, columns: ['label'] }, 'listed'] },
    logger: { log, warn: log, error: log },
  });
  mailer = lab.app.get(Mailer);
  await lab.dataSource.query(`
    CREATE TABLE listed (id serial PRIMARY KEY, note text, token text);
    CREATE TABLE unlisted (id serial PRIMARY KEY, note text, n int);
    INSERT INTO voucher VALUES ('${MARK}', '${MARK}');
    INSERT INTO member (name) VALUES ('Ada')`);
});
afterAll(() => lab.close());
afterEach(expectCleanLog);

function expectCleanLog() {
  expect(JSON.stringify(logged.splice(0))).not.toContain(MARK);
}

/** Every answer that can be reached from a plan, its pages included. */
async function reachable(plan): Promise<string> {
  const paths = new Set(['', '/changes', '/effects', '/manifest'].map((part) => plan.links.self + part));
  let all = JSON.stringify(plan) + renderPlan(plan);
  for (const path of paths) {
    const { text } = await lab.http.get(path).expect(200);
    for (const [, next] of text.matchAll(/"next":"([^"]+)"/g)) paths.add(next);
    all += text;
  }
  return all;
}

describe('show', () => {
  it('shows an entity but for its unselected, excluded and credential columns', async () => {
    const plan = await lab.preview((db) => db.manager.insert(Member, { name: 'Bo' }));
    expect(plan.changes[0].rows[0].after).toEqual({
      id: { $unknown: 'member#1' },
      name: 'Bo',
      bankCity: 'Oslo',
      remark: HIDDEN,
      answer: HIDDEN,
      k: HIDDEN,
      echo: HIDDEN,
      bankIban: HIDDEN,
    });
  });

  it('shows only the listed columns, and a raw table by its name', async () => {
    const { changes } = await lab.preview(async (db) => {
      await db.manager.insert(Card, { label: 'Visa' });
      await db.query(`INSERT INTO listed (note, token) VALUES ('hi', '${MARK}')`);
    });
    expect(changes.map(({ rows }) => rows[0].after)).toEqual([
      { id: { $unknown: 'card#1' }, label: 'Visa', digits: HIDDEN },
      { id: { $unknown: 'listed#1' }, note: 'hi', token: HIDDEN },
    ]);
  });

  it('gives only names and generated keys of other tables, and the line to add', async () => {
    const { changes, validation } = await lab.preview(async (db) => {
      await db.manager.update(Voucher, { code: MARK }, { value: 'new' });
      await db.createQueryBuilder().relation(Member, 'vouchers').of(1).add(MARK);
      await db.query(`INSERT INTO unlisted (note) VALUES ('${MARK}')`);
    });
    expect(changes.map(({ rows }) => rows[0].after)).toEqual([
      { value: HIDDEN },
      { memberId: HIDDEN, voucherCode: HIDDEN },
      { id: { $unknown: 'unlisted#1' }, note: HIDDEN },
    ]);
    expect(validation.map(({ code, repair }) => `${code} ${/\[.*\]/.exec(repair!)![0]}`)).toEqual([
      'values_hidden [Voucher]',
      "values_hidden ['member_vouchers_voucher']",
      "values_hidden ['unlisted']",
    ]);
  });
});

describe('a hidden value', () => {
  it('is in no plan, page, manifest or execution', async () => {
    const plan = await lab.preview(async (db) => {
      await db.query(
        `SELECT * FROM voucher WHERE value = '${MARK}' /* ${MARK} */ OR value = $x$${MARK}$x$ -- ${MARK}`,
      );
      const vouchers = await db.manager.findBy(Voucher, { code: MARK });
      for (let n = 0; n < 25; n++) {
        await db.manager.save(Member, { name: `m${n}`, vouchers });
        await mailer.plain(MARK);
        await mailer.described(`m${n}`, MARK);
      }
    });
    expect(await reachable(plan)).toContain('m24');
    expect(await reachable(plan)).not.toContain(MARK);
    expect((await lab.execute(plan).expect(200)).text).not.toContain(MARK);
    expect(await reachable(plan)).not.toContain(MARK);
  });

  it.each([
    ['unique_violation', `INSERT INTO voucher VALUES ('other', '${MARK}')`],
    ['invalid_text_representation', `INSERT INTO unlisted (n) SELECT value::int FROM voucher`],
    ['unsupported_statement', `COMMENT ON TABLE voucher IS '${MARK}'`],
    ['raised_exception', `SELECT refuse(value) FROM voucher`],
  ])('is not in the blocker %s', async (code, sql) => {
    await lab.dataSource.query(`CREATE OR REPLACE FUNCTION refuse(given text) RETURNS void LANGUAGE plpgsql
      AS $$ BEGIN RAISE 'Not %', given; END $$`);
    const plan = await lab.preview((db) => db.query(sql));
    expect(blockers(plan)).toEqual([code]);
    expect(JSON.stringify(plan)).not.toContain(MARK);
  });

  let runs = 0;
  it.each([
    ['plan_stale', 'a read', (db) => db.manager.find(Voucher).then(() => undefined)],
    ['plan_stale', 'a before value', (db) => db.query(`UPDATE voucher SET value = 'x'`)],
    [
      'plan_diverged',
      'a column',
      (db) => db.query(`INSERT INTO unlisted (note) VALUES ($1)`, [MARK + runs++]),
    ],
    ['plan_diverged', 'an effect', () => mailer.plain(MARK + runs++).then(() => undefined)],
  ])('is not in %s over %s', async (code, _name, handler) => {
    const plan = await lab.preview(handler);
    await lab.dataSource.query(`UPDATE voucher SET value = value || '+'`);
    const { body, text } = await lab.execute(plan).expect(409);
    expect(body.code).toBe(code);
    expect(text).not.toContain(MARK);
  });
});

it('never shows a provisional id', async () => {
  const ids: number[] = [];
  const plan = await lab.preview(async (db, context) => {
    const { id } = await db.manager.save(Card, { label: '' });
    ids.push(id);
    await db.manager.update(Card, id, { label: `C-${String(id).padStart(12, '0')}` });
    await db.manager.findOneBy(Card, { id });
    await db.query(`SELECT * FROM card WHERE id = ${id}`);
    await mailer.described(`/cards/${id}`, '');
    context.derive('issued', { id, [id]: [id] }, { cause: `card ${id}` });
    context.warn({ code: 'new', message: `Card ${id}`, repair: `Check ${id}` });
  });
  expect(plan.changes[0].rows[0].after!.label).toEqual({ $unknown: 'C-{card#1}' });
  expect(await reachable(plan)).not.toContain(String(ids[0]));
  const { body } = await lab.execute(plan).expect(200);
  expect(body.effects[0].items).toEqual([{ to: `/cards/${ids[1]}` }]);
});
