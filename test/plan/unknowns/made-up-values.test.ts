import bcrypt from 'bcrypt';
import jwt from 'jsonwebtoken';
import { nanoid } from 'nanoid';
import type { Plan } from 'nestjs-plannable';
import { createHash, randomBytes, randomInt, randomUUID } from 'node:crypto';
import { KEYS } from './generators.js';
import { Doc, Page, startTokensApp, type Handler, type Tools } from './tokens-app.js';

const PRICE = 'price_1MoBy5LkdIwHu7ixZhnattbh';
const SYSTEM_USER = '7d444840-9dc0-41d1-b245-5ffdce74fad2';
process.env.TOKENS_TEST_ACCOUNT = nanoid();

let lab: Awaited<ReturnType<typeof startTokensApp>>;
beforeAll(async () => {
  lab = await startTokensApp();
  await lab.db.query(`CREATE FUNCTION conflict() RETURNS int STABLE LANGUAGE plpgsql
    AS 'BEGIN RAISE serialization_failure; END'`);
});
afterAll(() => lab.close());
beforeEach(() => lab.reset());

const rowsOf = ({ changes }: Plan, table: string) =>
  changes.filter((group) => group.table === table).flatMap(({ rows }) => rows.map(({ after }) => after!));
const mailOf = ({ effects }: Plan) => effects.find(({ type }) => type === 'mail')!.items;
const unknown = (label: unknown = expect.any(String)) => ({ $unknown: label });
const sha256 = (text: string) => createHash('sha256').update(text);

describe('a made-up key', () => {
  it.each(Object.entries(KEYS))('is one unknown value wherever it stands: %s', async (_kind, make) => {
    let previewed = '';
    const { plan } = await lab.run(async ({ db, mail }) => {
      const id = make();
      previewed ||= id;
      await db.insert(Doc, { id, data: { self: id, [id]: true } });
      const [stored] = await db.find(Doc);
      await db.insert(Page, {
        docId: stored.id,
        text: `See\n${id} at /docs/${encodeURIComponent(id)}/1.png`,
      });
      await mail.send({ text: `Made:\n${id}` });
      await mail.push({ id });
    });

    expect(JSON.stringify(plan)).not.toContain(previewed.slice(-16));
    const [[doc], [page]] = [rowsOf(plan, 'doc'), rowsOf(plan, 'page')];
    expect(doc.id).toEqual(unknown(expect.stringContaining('doc#1')));
    expect(page.docId).toEqual(doc.id);
    expect(page.text).toEqual(
      unknown(expect.stringMatching(/^See\n\w*\{doc#1} at \/docs\/\w*\{doc#1}\/1.png$/)),
    );
    const [{ id }] = await lab.db.find(Doc);
    expect(id).not.toBe(previewed);
    expect(lab.mail.sent).toEqual([{ text: `Made:\n${id}` }, { id }]);
  });

  it('is shown by the execution', async () => {
    const { execution } = await lab.run(async ({ db, mail }) => {
      const { id } = await db.save(Doc, { id: nanoid() });
      await mail.send({ id });
    });
    const [{ id }] = await lab.db.find(Doc);
    expect([rowsOf(execution, 'doc')[0].id, mailOf(execution)]).toEqual([id, [{ id }]]);
  });

  it('is unknown on every page of a large plan', async () => {
    const { plan } = await lab.run(async ({ db }) => {
      const docs = Array.from({ length: 2000 }, () => ({ id: nanoid(12) }));
      await db.insert(Doc, docs);
      await db.insert(
        Page,
        docs.map(({ id }) => ({ docId: id, text: `/docs/${id}` })),
      );
    });
    const { body } = await lab.http.get(plan.changes[1].next!).expect(200);
    expect(body.rows[0].after).toMatchObject({ docId: unknown('doc#21'), text: unknown('/docs/{doc#21}') });
  });

  it('may be given to an inline effect, and come back in its result', async () => {
    await lab.run(async ({ db, mail }) => {
      const id = nanoid();
      await db.insert(Doc, { id, title: (await mail.upload(id)).url });
    });
    const [{ id, title }] = await lab.db.find(Doc);
    expect([title, lab.mail.sent]).toEqual([`/files/${id}`, [id]]);
  });
});

it('an execution that starts over does not keep the upload of a key that it has replaced', async () => {
  let tries = 0;
  const { answer } = await lab.attempt(async ({ db, mail, plan }) => {
    const id = nanoid();
    await mail.upload(id);
    if (plan.mode === 'execute' && tries++ === 0) await db.query('SELECT conflict()');
    await db.insert(Doc, { id });
  });
  expect([answer.code, tries, lab.mail.sent.length, await lab.db.count(Doc)]).toEqual([
    'plan_diverged',
    1,
    1,
    0,
  ]);
  expect(answer.detail).toContain('had to start over');
});

describe('an object that is keyed by new ids', () => {
  it.each(['nanoid', 'UUID', 'snowflake'])('matches in any order of its keys: %s', async (kind) => {
    await lab.db.insert(Doc, { id: 'board', data: { cards: { old: { n: -1 } } } });
    await lab.run(async ({ db, mail }) => {
      const ids = Array.from({ length: 300 }, (): string => KEYS[kind]());
      const { data } = await db.findOneByOrFail(Doc, { id: 'board' });
      ids.forEach((id, n) => (data.cards[id] = { id, n }));
      // These members differ only in their keys, which the rows below tell apart.
      data.flags = Object.fromEntries(ids.slice(0, 8).map((id) => [id, true]));
      await db.update(Doc, 'board', { data });
      await db.insert(
        Doc,
        ids.map((id, n) => ({ id, title: `${n}` })),
      );
      await mail.send(data.flags);
      await mail.push(JSON.stringify(data.flags));
    });
    const [board, ...cards] = await lab.db.find(Doc, { order: { data: 'ASC' } });
    for (const { id, title } of cards) expect(board.data.cards[id]).toEqual({ id, n: Number(title) });
    expect(cards).toHaveLength(300);
  });

  it('matches when the ids are from a sequence, or were drawn by a query', async () => {
    const { plan } = await lab.run(async ({ db }) => {
      const pages = await db.save(Page, [{ text: 'a' }, { text: 'b' }]);
      const [{ id }] = await db.query('SELECT gen_random_uuid() AS id');
      await db.insert(Doc, { id, data: Object.fromEntries(pages.map((page) => [page.id, page.text])) });
    });
    expect(rowsOf(plan, 'doc')).toMatchObject([
      { id: unknown('doc#1'), data: { '{page#1}': 'a', '{page#2}': 'b' } },
    ]);
  });

  it('diverges when a member has another value', async () => {
    const { outcome } = await lab.attempt(({ db, plan }) =>
      db.insert(Doc, { id: 'a', data: { [nanoid()]: 1, [nanoid()]: plan.mode === 'preview' ? 2 : 3 } }),
    );
    expect(outcome).toBe('plan_diverged');
  });
});

describe('a made-up secret', () => {
  const secrets = {
    hex: () => randomBytes(32).toString('hex'),
    nanoid: () => nanoid(32),
    base64: () => randomBytes(24).toString('base64'),
    JWT: () => jwt.sign({ sub: 'ada' }, 'key', { expiresIn: 600 }),
    'JWT with an id': () => jwt.sign({ sub: 'ada', sid: nanoid() }, 'key', { jwtid: randomUUID() }),
  };
  it.each(Object.entries(secrets))('is in no plan and no execution: %s', async (_kind, make) => {
    const tokens: string[] = [];
    const { plan, execution } = await lab.run(async ({ db, mail }) => {
      const token = make();
      tokens.push(token);
      const hashes = { resetToken: await bcrypt.hash(token, 4), digest: sha256(token).digest() };
      await db.insert(Doc, { id: 'ada', title: sha256(token).digest('hex'), ...hashes });
      await mail.send({ to: 'ada', link: `https://example.com/reset/${encodeURIComponent(token)}` });
    });

    expect(mailOf(plan)).toEqual([{ to: 'ada', link: unknown() }]);
    expect(mailOf(execution)).toEqual([{ to: 'ada', link: { $hidden: true } }]);
    const later = await lab.http.get(plan.links!.self);
    for (const token of tokens)
      expect(JSON.stringify([plan, execution, later.body])).not.toContain(encodeURIComponent(token));
    expect((await lab.db.find(Doc))[0].title).toBe(sha256(tokens[1]).digest('hex'));
  });
});

describe('a request id', () => {
  const audit: Handler = ({ db, request }) => db.insert(Page, { text: `request ${request.id}` });
  it.each([
    ['middleware', () => ({})],
    ['a proxy', () => ({ 'X-Request-Id': randomBytes(16).toString('hex') })],
  ])('from %s is unknown', async (_from, headers) => {
    const { plan } = await lab.run(audit, { headers });
    expect(rowsOf(plan, 'page')[0].text).toEqual(unknown('request {page#1.text}'));
  });
});

describe('a value that is not made up', () => {
  const [stored, tenant, given] = [nanoid(), KEYS.ULID(), KEYS.cuid2()];
  const uuid = randomUUID();
  const request = {
    path: `/run/p${given}/plan?q=q${given}`,
    body: {
      id: `b${given}`,
      uuid: uuid.toUpperCase(),
      title: 'Zażółć Gęślą: XK7 vs QZ9',
      iban: 'GB29 NWBK 6016 1331 9268 19',
    },
    headers: () => ({
      'X-Device': `h${given}`,
      Cookie: `cart=c${given}`,
      'X-Claims': jwt.sign({ org: `j${given}` }, 'key'),
    }),
  };
  const read = async ({ db }: Tools) => (await db.findOneByOrFail(Doc, { title: 'stored' })).id;
  const values: Record<string, (tools: Tools) => string | Promise<string>> = {
    read,
    'read, with a suffix': async (tools) => `${await read(tools)}-thumbnail`,
    'read by its own value': async ({ db }) => (await db.findOneByOrFail(Doc, { id: stored })).id,
    'read by a guard': ({ request }) => request.tenant.id,
    'in the body': ({ request }) => request.body.id,
    'in the body, in another case': ({ request }) => request.body.uuid.toLowerCase(),
    'in the path': ({ request }) => request.params.name,
    'in the query': ({ request }) => request.query.q,
    'in a header': ({ request }) => request.headers['x-device'],
    'in a cookie': ({ request }) => request.headers.cookie.slice('cart='.length),
    "in a credential's claims": ({ request }) => jwt.decode(request.headers['x-claims']).org,
    'two given values, joined': ({ request }) => `${request.body.id}_${request.query.q}`,
    'a constant': () => PRICE,
    'a constant UUID': () => SYSTEM_USER,
    'in the environment': () => process.env.TOKENS_TEST_ACCOUNT!,
    "in a provider's settings": ({ mail }) => mail.settings.template.id,
    stable: ({ plan }) => plan.stable('id', nanoid),
    'a slug': ({ request }) =>
      request.body.title
        .normalize('NFD')
        .replaceAll(/[^\w ]/g, '')
        .replaceAll(' ', '-')
        .toLowerCase(),
    'an account number without its spaces': ({ request }) => request.body.iban.replaceAll(' ', ''),
    'a SKU': () => ['TSH', 'BLK', 'XL', '00042'].join('-'),
    'an amount': () => (1e12 / 7).toFixed(2),
    'a phone number': () => `+${1}${4155}${550100}`,
    'text in base64': ({ request }) => Buffer.from(request.body.iban).toString('base64'),
  };
  beforeEach(() =>
    lab.db.insert(Doc, [
      { id: stored, title: 'stored' },
      { id: tenant, title: 'tenant' },
    ]),
  );

  it.each(Object.entries(values))('is shown: %s', async (_kind, valueOf) => {
    const { plan } = await lab.run(async (tools) => {
      const value = await valueOf(tools);
      await tools.db.insert(Page, { text: value });
      await tools.mail.send({ id: value });
    }, request);
    const [{ text }] = await lab.db.find(Page);
    expect([rowsOf(plan, 'page')[0].text, mailOf(plan)]).toEqual([text, [{ id: text }]]);
  });

  it('is shown if a foreign key finds it, or SQL copies it', async () => {
    const { plan } = await lab.run(async ({ db }) => {
      await db.insert(Page, { docId: stored, text: `of ${stored}` });
      await db.query(`INSERT INTO doc (id, title) SELECT 'copy', id FROM doc WHERE title = 'stored'`);
    });
    expect(rowsOf(plan, 'page')).toMatchObject([{ docId: stored, text: `of ${stored}` }]);
    expect(rowsOf(plan, 'doc')).toMatchObject([{ title: stored }]);
  });

  it('is shown if its bytes were given in base64', async () => {
    const bytes = randomBytes(32);
    const { plan } = await lab.run(
      ({ db, request }) => db.insert(Doc, { id: 'a', digest: Buffer.from(request.body.bytes, 'base64') }),
      { body: { bytes: bytes.toString('base64') } },
    );
    expect(rowsOf(plan, 'doc')[0].digest).toBe(`\\x${bytes.toString('hex')}`);
  });

  it('is shown beside a made-up one', async () => {
    const { plan } = await lab.run(
      ({ db, request }) => db.insert(Page, { text: `${request.body.title}-${nanoid()}` }),
      { body: { title: 'hello-world' } },
    );
    expect(rowsOf(plan, 'page')[0].text).toEqual(unknown('hello-world-{page#1.text}'));
  });

  it('must not change', async () => {
    const { outcome } = await lab.attempt(({ db, plan }) =>
      db.insert(Page, { text: plan.mode === 'preview' ? PRICE : `price_${nanoid(24)}` }),
    );
    expect(outcome).toBe('plan_diverged');
  });
});

describe('an execution diverges if it puts', () => {
  const existing = nanoid();
  type Cheat = (tools: Tools, made: Record<string, string>) => object | Promise<object>;
  const cheats: Record<string, Cheat> = {
    "an existing row's id in a foreign key": () => ({ docId: existing }),
    'an id that it has read': async ({ db }) => ({
      lone: (await db.findOneByOrFail(Doc, { id: existing })).id,
    }),
    'an id that it was given': ({ request }) => ({ lone: request.body.id }),
    'a constant': () => ({ lone: 'V1StGXR8_Z5jdHi6B-myT' }),
    'a word': () => ({ lone: 'admin' }),
    'a second value in a URL': () => ({ inUrl: nanoid() }),
    'a second value in a key of a document': () => ({ inKey: nanoid() }),
    'a second value in an effect': () => ({ inMail: nanoid() }),
    'one value where two stood': (_tools, { docId }) => ({ lone: docId }),
    'a password where its hash stood': () => ({ hash: 'hunter2' }),
  };
  const attempt = async (cheat: Cheat) => {
    await lab.db.insert(Doc, { id: existing });
    const handler: Handler = async (tools) => {
      const { db, mail, plan } = tools;
      const id = nanoid();
      const made = {
        docId: id,
        inUrl: id,
        inKey: id,
        inMail: id,
        lone: nanoid(),
        hash: await bcrypt.hash('a', 4),
      };
      if (plan.mode === 'execute') Object.assign(made, await cheat(tools, made));
      await db.insert(Doc, { id, title: made.lone, resetToken: made.hash, data: { [made.inKey]: 1 } });
      await db.insert(Page, { docId: made.docId, text: `/docs/${made.inUrl}` });
      await mail.push(made.inMail);
    };
    return lab.attempt(handler, { body: { id: nanoid() } });
  };

  it.each(Object.entries(cheats))('%s', async (_what, cheat) => {
    const { outcome, answer } = await attempt(cheat);
    expect([outcome, await lab.db.count(Doc), lab.mail.sent]).toEqual(['plan_diverged', 1, []]);
    expect(JSON.stringify(answer)).not.toContain(existing);
  });

  it('none of these, and only then, it does not', async () => {
    expect((await attempt(() => ({}))).outcome).toBe('executed');
  });
});

describe('volatile', () => {
  let counter = 5000;
  const next = () => (counter += randomInt(1, 9));
  const handlers: Record<string, [path: string, Handler]> = {
    'a short key, into its children and effects': [
      'Doc.id',
      async ({ db, mail }) => {
        for (const title of ['a', 'b']) {
          const { id } = await db.save(Doc, { id: `k${next() % 97}`, title, data: {} });
          await db.insert(Page, { docId: id, text: `/docs/${id}` });
          await mail.send({ id });
        }
      },
    ],
    'a code, into a message': [
      'Doc.resetToken',
      async ({ db, mail }) => {
        const code = String(next());
        await db.insert(Doc, { id: 'ada', resetToken: code });
        await mail.send({ text: `Your code is ${code}.` });
      },
    ],
    'a slug of any length, into a link': [
      'Doc.title',
      async ({ db, mail, plan }) => {
        const title = `post-${plan.mode}`;
        await db.insert(Doc, { id: 'post', title, data: { [title]: 1, 'post-fixed-1': 2 } });
        await mail.push(`/posts/${title}?page=1`);
      },
    ],
    'values that rows share by chance': [
      'Doc.title',
      ({ db, plan }) =>
        db.insert(Doc, [
          { id: 'a', title: 'heads' },
          { id: 'b', title: plan.mode === 'preview' ? 'heads' : 'tails' },
        ]),
    ],
  };

  it.each(Object.entries(handlers))('is the repair for %s', async (_what, [path, handler]) => {
    const { answer } = await lab.attempt(handler);
    expect(answer.repair).toContain(`add volatile: ['${path}'`);

    const repaired = await startTokensApp({ volatile: [path] });
    try {
      expect((await repaired.attempt(handler)).outcome).toBe('executed');
    } finally {
      await repaired.close();
    }
  });

  it("hides a hidden column's real value in the execution's effects", async () => {
    const repaired = await startTokensApp({ volatile: ['Doc.resetToken'] });
    try {
      const { execution } = await repaired.run(handlers['a code, into a message'][1]);
      expect(mailOf(execution)).toEqual([{ text: { $hidden: true } }]);
    } finally {
      await repaired.close();
    }
  });

  it('still wants one value wherever it stood, and is not offered as the repair for two', async () => {
    const repaired = await startTokensApp({ volatile: ['Doc.title'] });
    try {
      const { plan, answer } = await repaired.attempt(async ({ db, plan }) => {
        const title = `t${next()}`;
        await db.insert(Doc, { id: 'a', title });
        await db.insert(Page, { text: plan.mode === 'preview' ? title : `t${next()}` });
      });
      expect(rowsOf(plan, 'page')[0].text).toEqual(unknown('doc#1.title'));
      expect(answer).toMatchObject({
        code: 'plan_diverged',
        repair: expect.not.stringContaining('volatile'),
      });
    } finally {
      await repaired.close();
    }
  });
});
