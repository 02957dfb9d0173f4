import { randomBytes } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import request from 'supertest';
import { SAMPLE_TOKENS } from '../../sample-app/database/seed.js';
import { Settings } from '../../sample-app/settings.js';
import { ObjectFiles } from '../../sample-app/storage/object-files.js';
import { connect } from '../mcp/connect.js';
import { useWorkspace } from './workspace.js';

const workspace = useWorkspace();
const CONTENTS = randomBytes(100_000);

const upload = (suffix: string) =>
  request(workspace.url)
    .post(`/v1/projects/1/objects${suffix}`)
    .auth(SAMPLE_TOKENS.ada, { type: 'bearer' })
    .attach('file', CONTENTS, 'photo.jpg');

it('previews an upload with no trace, and stores its very bytes on execute', async () => {
  const before = await workspace.world();
  const { body: plan } = await upload('/plan').expect(200);

  expect(plan).toMatchObject({
    status: 'ready',
    changes: [{ table: 'stored_object', action: 'insert', rows: [{ after: { path: 'photo.jpg' } }] }],
    effects: [{ type: 'file_written', items: [{ path: 'photo.jpg' }] }],
  });
  expect([await workspace.world(), await readdir(workspace.app.get(Settings).storageDir)]).toEqual([
    before,
    [],
  ]);

  const { id } = (await workspace.execute(plan)).result!.body as { id: number };
  expect(CONTENTS.equals(await readFile(workspace.app.get(ObjectFiles).fileOf(id)))).toBe(true);
});

it('refuses a plan whose path has been taken since, and blocks a new one', async () => {
  const { body: plan } = await upload('/plan').expect(200);
  await upload('').expect(201);

  await workspace.client().expect(409, 'POST', plan.links.execute);
  expect((await upload('/plan')).body.validation).toMatchObject([{ code: 'path_taken' }]);
});

it('offers agents no tool for an upload, since a tool cannot send a file', async () => {
  const { client } = await connect(`${workspace.url}/mcp`, SAMPLE_TOKENS.ada);
  const names = (await client.listTools()).tools.map(({ name }) => name);
  await client.close();

  expect(names).toContain('plan_delete_stored_object');
  expect(names).not.toContain('plan_upload_object');
});
