import request from 'supertest';
import { useWorkspace } from './workspace.js';

const workspace = useWorkspace();
const applicant = { email: 'noor@example.com', name: 'Noor', team: 'Orbit' };
const preview = async (body = applicant) =>
  (await request(workspace.url).post('/v1/sign-up/plan').send(body).expect(200)).body;
const execute = ({ links }) => request(workspace.url).post(links.execute);

it('shows a stranger the team that signing up would open, and writes nothing', async () => {
  const before = await workspace.world();
  const { status, changes } = await preview();
  const after = Object.fromEntries(changes.map(({ table, rows }) => [table, rows[0].after]));

  expect(status).toBe('ready');
  expect(after).toMatchObject({
    team: { id: { $unknown: 'team#1' }, name: 'Orbit' },
    subscription: { team_id: { $unknown: 'team#1' }, seat_limit: 3 },
    app_user: { email: applicant.email, role: 'admin', token_hash: { $hidden: true } },
  });
  expect(await workspace.world()).toEqual(before);
});

it('gives a token that signs the new admin in, and gives it once', async () => {
  const plan = await preview();
  const { teamId, token } = (await execute(plan).expect(200)).body.result.body;

  await request(workspace.url).get(`/v1/teams/${teamId}/seats`).auth(token, { type: 'bearer' }).expect(200);
  const repeat = await execute(plan).expect(200);
  expect(repeat.body.replayed).toBe(true);
  expect(repeat.text).not.toContain(token);
});

it('gives an address to the first of two plans for it', async () => {
  const [first, second] = [await preview(), await preview()];
  await execute(first).expect(200);

  expect((await execute(second).expect(409)).body.code).toBe('plan_stale');
  expect(await preview()).toMatchObject({ status: 'blocked', validation: [{ code: 'email_taken' }] });
});
