import request from 'supertest';
import { removeMembers } from './calls.js';
import { useWorkspace } from './workspace.js';

const workspace = useWorkspace();
const http = () => request(workspace.url);
const signIn = (token: string, query = '') => http().post(`/sign-in${query}`).type('form').send({ token });

it.each([
  [10, 'ready'],
  [11, 'awaiting_approval'],
])('a plan to remove %i members is %s', async (count, status) => {
  await workspace.dataSource.query('DELETE FROM membership WHERE group_id = 1 AND user_id > $1', [5 + count]);

  expect(await workspace.preview(removeMembers())).toMatchObject({
    status,
    summary: `Removes ${count} members from Production support`,
  });
});

it('removes nobody by a direct call, or by a plan that is not approved', async () => {
  const before = await workspace.world();
  const { links } = await workspace.preview(removeMembers());

  expect(await workspace.call(removeMembers())).toMatchObject({
    status: 428,
    body: { code: 'plan_required' },
  });
  expect(await workspace.client().send('POST', links.execute)).toMatchObject({
    body: { code: 'approval_required' },
  });
  expect(await workspace.world()).toEqual(before);
});

it("lets nobody but the team's own approver see or approve a plan", async () => {
  await workspace.dataSource.query(`UPDATE app_user SET role = 'approver' WHERE name = 'Olga'`);
  const { links } = await workspace.preview(removeMembers());

  for (const [user, status] of [
    ['grace', 404],
    ['max', 404],
    ['olga', 404],
    ['iris', 200],
  ] as const) {
    await workspace.client(user).expect(status, 'GET', links.self);
    await workspace.client(user).expect(status, 'POST', `${links.self}/approve`);
  }
});

it('gives a cookie for a valid token only, and takes it on the plan endpoints only', async () => {
  expect((await signIn('wrong').expect(401)).headers['set-cookie']).toBeUndefined();
  await http().post('/sign-in').expect(401);
  await signIn('sample-token-ada').set('Sec-Fetch-Site', 'cross-site').expect(403);

  const [cookie] = (await signIn('sample-token-ada').expect(303)).headers['set-cookie'];

  expect(cookie).toBe('token=sample-token-ada; Path=/plans; HttpOnly; SameSite=Lax');
  await http().get('/plans').set('Cookie', 'a=b; token=sample-token-ada').expect(200);
  await http().get('/v1/groups/1/members').set('Cookie', 'token=sample-token-ada').expect(401);
});

it('leads from sign-in to a review page, and nowhere else', async () => {
  await signIn('sample-token-iris', '?next=/plans/plan_ab12').expect('Location', '/plans/plan_ab12');
  await signIn('sample-token-iris', '?next=//example.com').expect('Location', '/plans');
});
