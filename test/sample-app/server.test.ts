import type { Plan } from 'nestjs-plannable';
import { exec } from 'node:child_process';
import { promisify } from 'node:util';
import { ApiClient } from '../../sample-app/api-client.js';
import { curlExamples } from '../../sample-app/curl-examples.js';
import { seedIfEmpty } from '../../sample-app/database/seed.js';
import { removeMembers } from './calls.js';
import { useWorkspace } from './workspace.js';

const workspace = useWorkspace();

it('has migrations that make the schema its entities describe', async () => {
  const { upQueries } = await workspace.dataSource.driver.createSchemaBuilder().log();

  expect(upQueries.map(({ query }) => query)).toEqual([]);
});

it('does not seed a database that has data', async () => {
  const before = await workspace.world();

  await seedIfEmpty(workspace.dataSource);

  expect(await workspace.world()).toEqual(before);
});

it('asks for a valid token, on plan routes too', async () => {
  const plan = await workspace.preview(removeMembers());
  const stranger = new ApiClient(workspace.url, 'not-a-token');

  const answers = await Promise.all([
    stranger.send('DELETE', '/v1/groups/1/members/plan', { employment: 'contractor' }),
    stranger.send('GET', `/plans/${plan.plan_id}`),
    stranger.send('POST', `/plans/${plan.plan_id}/execute`),
  ]);

  expect(answers.map(({ status }) => status)).toEqual([401, 401, 401]);
});

it('prints curl lines that work', async () => {
  const script = curlExamples(workspace.url).replaceAll(/^curl .*/gm, '$&; echo');

  const { stdout } = await promisify(exec)(script, { env: { ...process.env, no_proxy: '127.0.0.1' } });

  const answers = stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line) as Plan);
  expect(answers).toMatchObject([
    { operation: 'grant_project_role', status: 'ready' },
    { operation: 'remove_group_members', status: 'awaiting_approval' },
    { operation: 'change_project_retention', status: 'ready' },
    { operation: 'change_project_retention', status: 'blocked' },
    { operation: 'change_team_quota', status: 'ready' },
    { code: 'approval_required' },
    { status: 'ready', approval: { approved_by: '48' } },
    { mode: 'execute', result: { status: 200, body: { removed: 37 } } },
    {
      effects: expect.arrayContaining([expect.objectContaining({ type: 'notification_queued', count: 37 })]),
    },
    { name: 'Website' },
    { free: 9 },
    { score: 12, version: 1 },
    { operation: 'grant_project_role', status: 'ready' },
  ]);
});
