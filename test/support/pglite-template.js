// jest's globalSetup. Making a data directory takes seconds and loading one does not, so the tests share a dump.
// This file is JavaScript because jest loads it outside its own module system.
import { existsSync } from 'node:fs';
import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import path from 'node:path';

export default async function prepareTemplate({ rootDir }) {
  if (process.env.DATABASE_URL) return;

  const modules = path.join(rootDir, 'node_modules');
  const { version } = JSON.parse(await readFile(path.join(modules, '@electric-sql/pglite/package.json')));
  const template = path.join(modules, '.cache', `pglite-${version}.tar`);

  if (!existsSync(template)) {
    const { PGlite } = await import('@electric-sql/pglite');
    const pglite = await PGlite.create();
    const dump = await pglite.dumpDataDir('none');
    await pglite.close();

    // Renamed into place, so that a test run beside this one never loads half a file.
    const draft = `${template}.${process.pid}`;
    await mkdir(path.dirname(template), { recursive: true });
    await writeFile(draft, Buffer.from(await dump.arrayBuffer()));
    await rename(draft, template);
  }
  process.env.PGLITE_TEMPLATE = template;
}
