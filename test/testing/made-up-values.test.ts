import bcrypt from 'bcrypt';
import jwt from 'jsonwebtoken';
import { nanoid } from 'nanoid';
import { verifyOperation } from 'nestjs-plannable/testing';
import { createHash, randomBytes } from 'node:crypto';
import { KEYS } from '../plan/unknowns/generators.js';
import { Doc, Page, startTokensApp, type Handler } from '../plan/unknowns/tokens-app.js';

let lab: Awaited<ReturnType<typeof startTokensApp>>;
beforeAll(async () => void (lab = await startTokensApp()));
afterAll(() => lab.close());

function verify(handler: Handler) {
  lab.use(handler);
  const request = () => ({ method: 'POST', path: '/run/it', headers: { Authorization: 'Bearer ada' } });
  // A preview advances the snowflakes' counter, which does no harm.
  return verifyOperation({ app: lab.app, request, numRuns: 2, ignoreMemory: ['sequence'] });
}

const SOUND: Record<string, Handler> = {
  'keys of every kind, with children and effects': async ({ db, mail }) => {
    const docs = await db.save(
      Doc,
      Object.entries(KEYS).map(([title, make]) => ({ id: make(), title })),
    );
    for (const { id, title } of docs) await db.insert(Page, { docId: id, text: title });
    await mail.send(docs.map(({ id }) => id));
    return db.find(Doc);
  },
  'rows that differ only in their keys, and are updated out of order': async ({ db }) => {
    const ids = [nanoid(), nanoid(), nanoid()];
    for (const id of ids) await db.insert(Doc, { id });
    for (const [at, docId] of ids.entries()) await db.insert(Page, { docId, text: `${at}` });
    for (const id of ids.toReversed()) await db.update(Doc, id, { title: 'done' });
  },
  'an object keyed by new ids, in a row and in the reply': async ({ db }) => {
    const data = Object.fromEntries([1, 2, 3].map((n) => [nanoid(), { n }]));
    await db.insert(Doc, { id: 'board', data });
    return data;
  },
  'secrets, their hashes and a request id': async ({ db, mail, request }) => {
    const token = randomBytes(32).toString('base64url');
    const title = createHash('sha256').update(token).digest('hex');
    await db.insert(Doc, { id: 'ada', title, resetToken: await bcrypt.hash(token, 4) });
    await db.insert(Page, { text: request.id });
    const session = jwt.sign({ sid: nanoid() }, 'key', { expiresIn: 60 });
    await mail.send({ link: `https://example.com/reset?token=${token}`, session });
    return { token, session };
  },
};

it.each(Object.entries(SOUND))('the harness passes %s', async (_name, handler) => {
  expect(await verify(handler)).toEqual({ cases: 2, executable: 2, changing: 2 });
});

const FAULTY: Record<string, Handler> = {
  'mails another id than it stores': async ({ db, mail, plan }) => {
    const { id } = await db.save(Doc, { id: nanoid() });
    await mail.send({ id: plan.mode === 'direct' ? nanoid() : id });
  },
  'mails another text beside a token': ({ mail, plan }) =>
    mail.send({ token: nanoid(), text: plan.mode === 'direct' ? 'Hi' : 'Hello' }),
  'answers with another value under a new id': ({ plan }) => ({ [nanoid()]: plan.mode === 'direct' }),
};

it.each(Object.entries(FAULTY))('the harness fails a direct call that %s', async (_name, handler) => {
  await expect(verify(handler)).rejects.toThrow('executionEqualsDirectCall');
});
