import { CACHE_MANAGER } from '@nestjs/cache-manager';
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { usageKey } from '../../sample-app/projects/objects.service.js';
import { ObjectFiles } from '../../sample-app/storage/object-files.js';
import { StoredObject } from '../../sample-app/storage/stored-object.entity.js';
import { deleteObject } from './calls.js';
import { useWorkspace } from './workspace.js';

const workspace = useWorkspace();
const fileOf = (id: number) => workspace.app.get(ObjectFiles).fileOf(id);
const readUsage = () => workspace.client().expect<{ objects: number }>(200, 'GET', '/v1/projects/1/usage');

/** Gives two objects a file each, and fills the cache. */
async function arrange() {
  for (const id of [1, 2]) await writeFile(fileOf(id), 'contents');
  await readUsage();
}

async function state() {
  return {
    ...(await workspace.world()),
    files: [1, 2].filter((id) => existsSync(fileOf(id))),
    cached: await workspace.app.get(CACHE_MANAGER).get(usageKey(1)),
  };
}

beforeEach(arrange);

it("serves a project's usage from the cache, and only to its team", async () => {
  const usage = await readUsage();
  await workspace.dataSource.manager.delete(StoredObject, 2);

  expect(await readUsage()).toEqual(usage);
  await workspace.client('olga').expect(404, 'GET', '/v1/projects/1/usage');
});

it('previews a deletion, and leaves the row, the file and the cache as they were', async () => {
  const before = await state();
  const plan = await workspace.preview(deleteObject());

  expect(plan).toMatchObject({
    status: 'ready',
    summary: 'Deletes exports/1.tar',
    changes: [{ table: 'stored_object', action: 'delete', count: 1 }],
  });
  expect(plan.effects).toContainEqual(
    expect.objectContaining({ type: 'file_removed', irreversible: true, items: [{ path: 'exports/1.tar' }] }),
  );
  expect(before).toMatchObject({ files: [1, 2], cached: { objects: expect.any(Number) } });
  expect(await state()).toEqual(before);
});

it('executes a deletion, and leaves what the direct call leaves', async () => {
  const { objects } = await readUsage();
  await workspace.execute(await workspace.preview(deleteObject()));
  const executed = await state();

  expect(executed).toMatchObject({ files: [2], cached: undefined });
  expect(await readUsage()).toMatchObject({ objects: objects - 1 });

  await workspace.reset();
  await arrange();
  expect(await workspace.direct(deleteObject())).toMatchObject({ status: 200 });
  expect(await state()).toEqual(executed);
});

it('keeps the file and the cache when the plan has gone stale', async () => {
  const plan = await workspace.preview(deleteObject());
  await workspace.dataSource.manager.update(StoredObject, 1, { legalHold: true });
  const before = await state();

  await workspace.client().expect(409, 'POST', plan.links!.execute);
  expect(await state()).toEqual(before);
});

it.each([
  ['under a legal hold', 1, 'legal_hold_active'],
  ['of another project', 2, 'object_not_found'],
])('refuses to delete an object %s', async (_name, project, code) => {
  await workspace.dataSource.manager.update(StoredObject, 1, { legalHold: true });
  const before = await state();

  expect(await workspace.preview(deleteObject(1, project))).toMatchObject({ validation: [{ code }] });
  expect(await workspace.direct(deleteObject(1, project))).toMatchObject({ body: { code } });
  expect(await state()).toEqual(before);
});
