import { Effect } from 'nestjs-plannable';
import { Injectable } from '@nestjs/common';
import { startScriptedApp, type Lab } from '../support/scripted-app.js';
import { codes, expectAgreement, type Step } from './agreement.js';

const sent: string[] = [];

@Injectable()
class Mailer {
  @Effect({ type: 'mail', describe: (text: string) => ({ text }) })
  async send(text: string) {
    sent.push(text);
  }
}

let lab: Lab;
beforeAll(async () => {
  lab = await startScriptedApp({ providers: [Mailer], plannable: { show: ['ticket', 'note'] } });
});
afterAll(() => lab.close());

const NUMBER = 'CREATE SEQUENCE number START 41;';
const ticket = (columns: string, rest = '') =>
  `${NUMBER} CREATE TABLE ticket (id serial PRIMARY KEY, qty int, ${columns}); ${rest}`;
const onInsert = (body: string, declarations = '') => `
  CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE ${declarations} BEGIN ${body}; RETURN NEW; END $$;
  CREATE TRIGGER fill BEFORE INSERT ON ticket FOR EACH ROW EXECUTE FUNCTION fill();`;
const THREE = 'INSERT INTO ticket (qty) VALUES (1), (2), (3)';
const PADDED = `'T-' || lpad(NEW.id::text, 5, '0')`;
const UNKNOWN = { $unknown: expect.stringMatching(/^ticket(#\d)?\.code$/) };

const afters = (plan, table = 'ticket') =>
  plan.changes.filter((group) => group.table === table).flatMap(({ rows }) => rows.map(({ after }) => after));

describe('a value that is computed from a new id', () => {
  it.each<[string, string, ...Step[]]>([
    ['a padded default', ticket(`code text UNIQUE DEFAULT 'T-' || lpad(nextval('number')::text, 5, '0')`)],
    ['a formatted default', ticket(`code text UNIQUE DEFAULT to_char(nextval('number'), 'FM0000')`)],
    ['a short text', ticket(`code varchar(6) UNIQUE DEFAULT 'T-' || nextval('number')`)],
    ['a remainder', ticket('code int GENERATED ALWAYS AS (id % 2) STORED')],
    ['a product too large for its type', ticket('code int GENERATED ALWAYS AS (id * 1000) STORED')],
    ['a generated smallint', ticket('code smallint GENERATED ALWAYS AS (id) STORED')],
    [
      'a domain',
      `CREATE DOMAIN low AS int CHECK (VALUE < 100); ${ticket(`code low DEFAULT nextval('number')`)}`,
    ],
    ["a trigger's padding", ticket('code text NOT NULL UNIQUE', onInsert(`NEW.code := ${PADDED}`))],
    ["a trigger's short text", ticket('code varchar(5) UNIQUE', onInsert(`NEW.code := 'T-' || NEW.id`))],
    [
      "a trigger's own sequence, through variables",
      ticket(
        `code text UNIQUE CHECK (code ~ '^T-\\d{4}$')`,
        onInsert(
          `n := nextval('number'); digits := lpad(n::text, 4, '0'); NEW.code := 'T-' || digits`,
          'n int; digits text;',
        ),
      ),
    ],
    [
      'a generated column after a trigger',
      ticket(
        `code text GENERATED ALWAYS AS (lpad(id::text, 4, '0')) STORED UNIQUE`,
        onInsert('NEW.qty := 0'),
      ),
    ],
    [
      'a default that reads the clock too',
      ticket(`code text UNIQUE DEFAULT to_char(now(), 'YYYY/') || lpad(nextval('number')::text, 4, '0')`),
    ],
    [
      'a function in a default',
      `CREATE FUNCTION next_code() RETURNS text LANGUAGE plpgsql AS $$
       BEGIN RETURN 'T-' || lpad(nextval('number')::text, 4, '0'); END $$;
       ${ticket('code varchar(6) UNIQUE DEFAULT next_code()')}`,
    ],
    [
      'a function whose result is too long for its column',
      `${ticket('code varchar(6) UNIQUE')}
       CREATE FUNCTION next_code() RETURNS text LANGUAGE sql AS $$ SELECT 'T-' || nextval('number') $$;
       ALTER TABLE ticket ALTER code SET DEFAULT next_code()`,
    ],
    [
      'a function that a trigger calls',
      `CREATE FUNCTION code_of(n int) RETURNS text IMMUTABLE LANGUAGE sql AS $$ SELECT lpad(n::text, 4, '0') $$;
       ${ticket('code text UNIQUE', onInsert('NEW.code := code_of(NEW.id)'))}`,
    ],
    [
      "a trigger's update of its own row",
      ticket(
        'code text UNIQUE',
        onInsert(`UPDATE ticket SET code = ${PADDED} WHERE id = NEW.id`).replace('BEFORE', 'AFTER'),
      ),
    ],
    [
      'a later upsert',
      ticket('code text UNIQUE, UNIQUE (qty)'),
      `${THREE} ON CONFLICT (qty) DO UPDATE SET code = lpad(ticket.id::text, 4, '0')`,
    ],
    ['a later update', ticket('code text UNIQUE'), `UPDATE ticket SET code = lpad(id::text, 4, '0')`],
    ['a later update of a smallint', ticket('code smallint'), 'UPDATE ticket SET code = id'],
  ])('is unknown, and breaks no constraint: %s', async (_name, schema, ...steps) => {
    const { plan, outcomes } = await expectAgreement(lab, schema, [THREE, ...steps]);
    expect(new Set(codes(outcomes))).toEqual(new Set(['ok']));
    expect(afters(plan)).toMatchObject(
      [1, 2, 3].map((n) => ({ id: { $unknown: `ticket#${n}` }, code: UNKNOWN })),
    );
  });

  it('keeps the identity of an id that survives whole, and leaves other values known', async () => {
    const body = `NEW.code := 'T-' || lpad(NEW.id::text, 12, '0'); NEW.qty := NEW.qty * 2 + NEW.id * 0`;
    const { plan } = await expectAgreement(lab, ticket('code text', onInsert(body)), [THREE]);
    expect(afters(plan)[1]).toMatchObject({ code: { $unknown: 'T-{ticket#2}' }, qty: 4 });
  });

  it('is followed into rows and effects, when others have taken ids since the preview', async () => {
    await lab.reset(
      ticket('code text UNIQUE', `${onInsert(`NEW.code := ${PADDED}`)} CREATE TABLE note (line text)`),
    );
    const plan = await lab.preview(async (dataSource) => {
      for (const { code } of await dataSource.query(`${THREE} RETURNING code`)) {
        await dataSource.query('INSERT INTO note VALUES ($1)', [`Opened ${code}.`]);
        await lab.app.get(Mailer).send(`Your ticket is ${code}`);
      }
    });
    expect(afters(plan, 'note')[2]).toEqual({ line: { $unknown: 'Opened {ticket#3.code}.' } });
    expect(JSON.stringify(plan)).not.toContain('T-0');
    await lab.dataSource.query(`SELECT setval('ticket_id_seq', 1)`);
    await lab.execute(plan).expect(200);
    expect(await lab.dataSource.query('SELECT max(line) FROM note')).toEqual([{ max: 'Opened T-00004.' }]);
    expect(sent).toEqual([2, 3, 4].map((n) => `Your ticket is T-0000${n}`));
  });

  it('is unknown when the handler selects it, or copies the id to a narrow column', async () => {
    await lab.reset(
      ticket('code text', 'CREATE TABLE note (ticket smallint REFERENCES ticket, line varchar(6))'),
    );
    const plan = await lab.preview(async (dataSource) => {
      const [{ code }] = await dataSource.query(
        `SELECT 'T-' || lpad(nextval('number')::text, 5, '0') AS code`,
      );
      const [{ id }] = await dataSource.query('INSERT INTO ticket (code) VALUES ($1) RETURNING id', [code]);
      await dataSource.query('INSERT INTO note VALUES ($1, $2)', [id, `#${id}`]);
    });
    expect(afters(plan)).toMatchObject([{ code: UNKNOWN }]);
    expect(afters(plan, 'note')).toEqual([
      { ticket: { $unknown: 'note.ticket' }, line: { $unknown: 'note.line' } },
    ]);
    await lab.dataSource.query(`SELECT setval('ticket_id_seq', 6), nextval('number')`);
    await lab.execute(plan).expect(200);
    expect(await lab.dataSource.query('SELECT code, line FROM ticket, note')).toEqual([
      { code: 'T-00042', line: '#7' },
    ]);
  });
});

describe('a rule about a new id', () => {
  const RANGES = `CREATE TABLE ticket (id int GENERATED ALWAYS AS IDENTITY, qty int) PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF ticket FOR VALUES FROM (1) TO (3);`;

  it.each([
    ['a check', ticket('CHECK (id < 50 AND qty > 0)'), 'ok'],
    ['a check that the rest of the row breaks', ticket('CHECK (id < 50 AND qty < 3)'), '23514'],
    ['a check that the real id breaks', ticket('CHECK (id < 3)'), '23514'],
    ['partitions', `${RANGES} CREATE TABLE late PARTITION OF ticket FOR VALUES FROM (3) TO (9)`, 'ok'],
    ['partitions that have run out', RANGES, '23514'],
    [
      "a trigger's condition",
      ticket('code text', onInsert(`IF NEW.id > 99 THEN RAISE 'full'; END IF`)),
      'ok',
    ],
    [
      'a text that is too long whatever the id',
      ticket(`code varchar(6) DEFAULT 'TICKET-' || nextval('number')`),
      '22001',
    ],
    [
      'a duplicate beside a computed value',
      ticket(`code text UNIQUE, kind int UNIQUE DEFAULT 1`, onInsert(`NEW.code := ${PADDED}`)),
      '23505',
    ],
  ])('is judged as for the real id: %s', async (_name, schema, code) => {
    const { outcomes } = await expectAgreement(lab, schema, [THREE]);
    expect(codes(outcomes)).toEqual([code]);
  });
});
