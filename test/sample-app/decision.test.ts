import type { Manifest, Plan, Problem } from 'nestjs-plannable';
import type { ApiClient } from '../../sample-app/api-client.js';
import { RiskStub } from '../../sample-app/risk/risk-stub.js';
import { Settings } from '../../sample-app/settings.js';
import { changeRetention, grantRole } from './calls.js';
import { useWorkspace, Workspace } from './workspace.js';

const workspace = useWorkspace();
const grant = grantRole();

const putScore = (body: string, userId = 5, stub = workspace.app.get(RiskStub)) =>
  fetch(`${stub.url}/scores/${userId}`, { method: 'PUT', body });
const preview = (agent: ApiClient) => agent.send<Plan & Problem>('POST', `${grant.path}/plan`, grant.body);
const execute = (plan: Plan) => workspace.client().send<Problem>('POST', `/plans/${plan.plan_id}/execute`);
const decisionOf = (agent: ApiClient) =>
  workspace.client().expect(200, 'GET', `/decisions/${agent.decisionId}`);

async function readInDecision(): Promise<ApiClient> {
  const agent = await workspace.client().decide();
  for (const path of ['/v1/projects/1', '/v1/teams/1/seats', '/v1/users/5/risk'])
    await agent.expect(200, 'GET', path);
  return agent;
}

it('commits a grant when nothing that the agent read has moved', async () => {
  const agent = await readInDecision();
  const { body: plan } = await preview(agent);
  await putScore('{"score":90}', 3);
  await workspace.client('grace').expect(200, 'PATCH', '/v1/projects/4/retention', { days: 60 });

  expect(await workspace.execute(plan)).toMatchObject({ result: { status: 201, body: grant.body } });

  expect(await workspace.client().expect(200, 'GET', '/v1/teams/1/seats')).toEqual({ free: 8 });
  expect(await workspace.client().expect<Manifest>(200, 'GET', plan.links!.manifest!)).toMatchObject({
    decision_id: agent.decisionId,
    reads: expect.arrayContaining([expect.objectContaining({ source: 'risk_score', checked_by: 'version' })]),
  });
});

describe.each<[string, RegExp, () => Promise<unknown>]>([
  ['the project', /^project\b/, () => workspace.call({ ...changeRetention({ days: 60 }), as: 'grace' })],
  [
    'the free seats',
    /^subscription\b/,
    () => workspace.client('grace').expect(201, 'POST', '/v1/teams/1/seats', { seats: 1 }),
  ],
  ['the risk score', /^risk_score$/, () => putScore('{"score":90}')],
])('a change to %s', (_name, resource, change) => {
  const conflicts = expect.arrayContaining([
    expect.objectContaining({ resource: expect.stringMatching(resource) }),
  ]);

  it('before the preview aborts the decision', async () => {
    const agent = await readInDecision();
    await change();

    expect(await preview(agent)).toMatchObject({
      status: 409,
      body: { code: 'decision_aborted', conflicts },
    });

    expect(await decisionOf(agent)).toMatchObject({ status: 'aborted', conflicts });
    expect(await preview(await readInDecision())).toMatchObject({ body: { status: 'ready' } });
  });

  it('after the preview aborts the decision, and nothing is granted', async () => {
    const agent = await readInDecision();
    const { body: plan } = await preview(agent);
    await change();
    const before = await workspace.world();

    expect(await execute(plan)).toMatchObject({ status: 409, body: { code: 'plan_stale', conflicts } });

    expect(await workspace.world()).toEqual(before);
    expect(await decisionOf(agent)).toMatchObject({ status: 'aborted', conflicts });
    expect(await preview(agent)).toMatchObject({ status: 409, body: { code: 'decision_aborted' } });
  });
});

it('holds a plan made outside a decision only to what its handler read', async () => {
  await workspace.client().expect(200, 'GET', '/v1/users/5/risk');
  const plan = await workspace.preview(grant);
  await putScore('{"score":90}');

  expect(await workspace.execute(plan)).toMatchObject({ result: { status: 201 } });
});

it('shows seats only to the team, and risk scores only to its admins', async () => {
  const answers = [
    await workspace.client('olga').send('GET', '/v1/teams/1/seats'),
    await workspace.client('olga').send('GET', '/v1/users/5/risk'),
    await workspace.client('max').send('GET', '/v1/users/5/risk'),
  ];

  expect(answers.map(({ status }) => status)).toEqual([404, 404, 403]);
});

it.each(['', 'null', '{"score":"9"}', '{"score":101}'])('the risk stub refuses the body %j', async (body) => {
  expect((await putScore(body)).status).toBe(400);
});

it('reads scores from RISK_URL when it is set', async () => {
  const service = new RiskStub(new Settings({}));
  await service.onModuleInit();
  const other = new Workspace();
  await other.start({ RISK_URL: `${service.url}/` });
  try {
    await putScore('{"score":77}', 5, service);

    expect(await other.client().expect(200, 'GET', '/v1/users/5/risk')).toEqual({ score: 77, version: 2 });
  } finally {
    await other.stop();
    await service.onApplicationShutdown();
  }
});
