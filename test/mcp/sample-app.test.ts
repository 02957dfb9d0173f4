import { SAMPLE_TOKENS } from '../../sample-app/database/seed.js';
import { useWorkspace } from '../sample-app/workspace.js';
import { connect } from './connect.js';

const workspace = useWorkspace();

it('the sample app serves its operations as tools', async () => {
  const { client, call } = await connect(`${workspace.url}/mcp`, SAMPLE_TOKENS.ada);
  const { data, text } = await call('plan_remove_group_members', {
    params: { id: 1 },
    body: { employment: 'contractor' },
  });
  await client.close();
  expect(data.status).toBe('awaiting_approval');
  expect(text).toContain('membership: delete 37 rows');
  expect(text).toContain('Irreversible: notification_queued x 37');
});
