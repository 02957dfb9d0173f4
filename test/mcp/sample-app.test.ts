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
  const deletion = await call('plan_delete_stored_object', { params: { id: 1, objectId: 1 } });
  await client.close();
  expect(deletion.text).toContain('Irreversible: file_removed x 1');
  expect(data.status).toBe('awaiting_approval');
  expect(text).toContain('membership: delete 37 rows');
  expect(text).toContain('Irreversible: notification_queued x 37');
});
