import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';

/** Runs the import check on a library of these files. */
function check(files: Record<string, string>) {
  const root = mkdtempSync(path.join(tmpdir(), 'imports-'));
  for (const [name, source] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(root, name)), { recursive: true });
    writeFileSync(path.join(root, name), source);
  }
  const { status, stderr } = spawnSync(process.execPath, ['scripts/check-imports.js', root], {
    encoding: 'utf8',
  });
  rmSync(root, { recursive: true });
  return { status, stderr };
}

it.each([
  ['a later layer', { 'scope/a.ts': "import { b } from '../http/b.js';" }, 'may import only from'],
  [
    'the insides of postgres/',
    { 'http/a.ts': "import type { B } from '../postgres/wire/b.js';" },
    'Go through',
  ],
  ['pg', { 'adapters/a.ts': "import pg from 'pg';" }, 'Go through'],
  ['the parser', { 'plan/a.ts': "export { parse } from 'libpg-query';" }, 'Go through'],
  ['TypeORM in postgres/', { 'postgres/a.ts': "import 'typeorm';" }, 'must not depend on'],
  [
    'a circle',
    { 'plan/a.ts': "import { b } from './b.js';", 'plan/b.ts': "import { a } from './a.js';" },
    'plan/a.ts -> plan/b.ts -> plan/a.ts',
  ],
])('the import check refuses %s', (_name, files, message) => {
  expect(check(files)).toEqual({ status: 1, stderr: expect.stringContaining(message) });
});

it("the import check allows the door, a driver's adapter, and a circle of types", () => {
  const files = {
    'http/a.ts': "import { Database } from '../postgres/index.js'; import { b } from './b.js';",
    'http/b.ts': "import type { A } from './a.js';",
    'adapters/pg.ts': "import pg from 'pg';",
  };
  expect(check(files)).toEqual({ status: 0, stderr: '' });
});
