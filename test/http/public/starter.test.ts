import request from 'supertest';
import type { TestApp } from '../../support/app.js';
import { dump } from '../../support/dump.js';
import { blockers } from '../../support/scripted-app.js';
import { until } from '../../support/until.js';
import { inbox, Login, Member, startStarterApp } from './starter-app.js';

let app: TestApp;
beforeAll(async () => void (app = await startStarterApp()));
afterAll(() => app.close());

const post = (path: string, body: object) =>
  request(app.url).post(`/auth/${path}`).set('x-custom-lang', 'de').send(body);

/** All that a stranger has been told, other than the handlers' own answers. */
const told: unknown[] = [];

async function throughPlan(path: string, body: object) {
  const before = await dump(app.dataSource);
  const { body: plan } = await post(`${path}/plan`, body).expect(200);
  expect([blockers(plan), await dump(app.dataSource)]).toEqual([[], before]);
  const { body: execution } = await request(app.url).post(plan.links.execute);
  expect(execution).toMatchObject({ mode: 'execute' });
  told.push(plan, { ...execution, result: null });
  return execution.result;
}

const direct = async (path: string, body: object) => post(path, body);

async function liveThrough(send: typeof throughPlan, email: string) {
  inbox.length = 0;
  const mailed = async (count: number) => {
    await until(() => inbox.length === count);
    return new URL(inbox[count - 1]!.link).searchParams.get('hash')!;
  };
  const answers = [await send('register', { email: email.toUpperCase(), password: 'first-password' })];
  answers.push(await send('confirm', { hash: await mailed(1) }));
  answers.push(await send('login', { email, password: 'first-password' }));
  answers.push(await send('forgot', { email }));
  answers.push(await send('reset', { hash: await mailed(2), password: 'second-password' }));
  const login = await send('login', { email, password: 'second-password' });
  const member = await app.dataSource.manager.findOneByOrFail(Member, { email });
  return {
    secrets: [await mailed(2), member.password, login.body.token],
    outcome: {
      statuses: [...answers, login].map(({ status }) => status),
      fields: Object.keys(login.body.member),
      languages: inbox.map(({ language }) => language),
      confirmed: member.confirmed,
      logins: await app.dataSource.manager.countBy(Login, { member: { email } }),
    },
  };
}

it('signs up, confirms, signs in and resets a password through plans as it does directly', async () => {
  const { outcome } = await liveThrough(direct, 'ada@example.com');
  const planned = await liveThrough(throughPlan, 'bob@example.com');
  expect(planned.outcome).toEqual(outcome);
  expect(planned.secrets.filter((secret) => JSON.stringify(told).includes(secret))).toEqual([]);
});

it("gives the app's 422 by field, from its pipe and from its handler", async () => {
  const issuesOf = async (body: object) => (await post('register/plan', body)).body.validation;
  const taken = { email: 'eve@example.com', password: 'first-password' };
  await post('register', taken).expect(204);
  expect(await issuesOf(taken)).toMatchObject([{ path: '/email', message: 'emailAlreadyExists' }]);
  const bad = { email: 'none', password: 'a' };
  const { body: details } = await post('register', bad).expect(422);
  expect(await issuesOf(bad)).toMatchObject([
    { path: '/email', details },
    { path: '/password', details },
  ]);
});

it("plans a signed-in user's change with the bare decorator", async () => {
  const credentials = { email: 'iris@example.com', password: 'first-password' };
  await post('register', credentials);
  const member = app.as((await post('login', credentials)).body.token);
  const { body: plan } = await member.patch('/auth/me/plan').send({ phone: '555' });
  expect(plan.changes[0].rows[0].after.phone).toBe('555');
  const { body } = await member.post(plan.links.execute).expect(200);
  expect(body.result.body).toEqual((await member.patch('/auth/me').send({ phone: '555' })).body);
});
