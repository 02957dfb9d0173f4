// Enforces the library's layers. Usage: node scripts/check-imports.js [folder]
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';

/** A folder imports only from itself and from those before it. */
const LAYERS = ['plan', 'postgres', 'store', 'capture', 'outbox', 'lifecycle', 'http', 'nest'];

/** Entry points sit on top of the layers, and may import these folders. */
const ENTRY_POINTS = { client: ['plan'], mcp: LAYERS, swagger: LAYERS, testing: LAYERS };

const FORBIDDEN_PACKAGES = {
  plan: /^(@nestjs\/|(typeorm|pg|libpg-query)(\/|$)|pg-)/,
  postgres: /^(@nestjs\/|typeorm(\/|$))/,
};

const root = process.argv[2] ?? 'lib';

/** The top folder of a path within the library: '' for a file at its root, '..' for one outside it. */
function folderOf(file) {
  const [first, ...rest] = file.split(path.sep);
  return rest.length > 0 ? first : '';
}

function importableFrom(folder) {
  if (folder === '') return ['', ...LAYERS];
  if (LAYERS.includes(folder)) return LAYERS.slice(0, LAYERS.indexOf(folder) + 1);
  return ENTRY_POINTS[folder] && [...ENTRY_POINTS[folder], folder];
}

function faultsOf(file) {
  const folder = folderOf(file);
  const allowed = importableFrom(folder);
  if (!allowed) return [`${folder}/ is not a layer. Give it a place in scripts/check-imports.js.`];

  const { importedFiles } = ts.preProcessFile(readFileSync(path.join(root, file), 'utf8'), true, true);
  return importedFiles.flatMap(({ fileName: specifier }) => {
    if (specifier.startsWith('.')) {
      const target = folderOf(path.join(path.dirname(file), specifier));
      const folders = allowed.filter(Boolean).join(', ');
      return allowed.includes(target) ? [] : [`imports '${specifier}', but may import only from ${folders}.`];
    }
    if (/^nestjs-plannable(\/|$)/.test(specifier)) return [`imports '${specifier}'. Use a relative path.`];
    return FORBIDDEN_PACKAGES[folder]?.test(specifier)
      ? [`imports '${specifier}', which ${folder}/ must not depend on.`]
      : [];
  });
}

for (const file of readdirSync(root, { recursive: true, encoding: 'utf8' })) {
  if (!/\.[cm]?ts$/.test(file)) continue;
  for (const fault of faultsOf(file)) {
    console.error(`${path.join(root, file)}: ${fault}`);
    process.exitCode = 1;
  }
}
