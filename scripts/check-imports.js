// Enforces the library's layers, the one door to PostgreSQL, and that no runtime imports form a circle.
// Usage: node scripts/check-imports.js [folder]
import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';

/** A folder imports only from itself and from those before it. */
const LAYERS = ['plan', 'postgres', 'scope', 'adapters', 'outbox', 'lifecycle', 'http', 'nest'];

/** Entry points sit on top of the layers, and may import these folders. */
const ENTRY_POINTS = { client: ['plan'], mcp: LAYERS, swagger: LAYERS, testing: LAYERS };

const FORBIDDEN_PACKAGES = { plan: /^(@nestjs\/|typeorm(\/|$))/, postgres: /^(@nestjs\/|typeorm(\/|$))/ };

/** The files outside postgres/ that may import its insides, the driver or the parser. They speak pg's own interface. */
const DRIVER_ADAPTERS = [
  'adapters/pg.ts',
  'adapters/other-database.ts',
  'adapters/typeorm/data-source.ts',
  'adapters/typeorm/recording-client.ts',
  'adapters/typeorm/scoped-client.ts',
  'adapters/typeorm/scoped-pool.ts',
];
const MOST_DRIVER_ADAPTERS = 6;
const BEHIND_THE_DOOR = /^(postgres\/(?!index\.ts$)|(pg|libpg-query)(\/|$)|pg-)/;

const root = process.argv[2] ?? 'lib';

/** The top folder of a path within the library: '' for a file at its root, '..' for one outside it. */
function folderOf(file) {
  const [first, ...rest] = file.split('/');
  return rest.length > 0 ? first : '';
}

function importableFrom(folder) {
  if (folder === '') return ['', ...LAYERS];
  if (LAYERS.includes(folder)) return LAYERS.slice(0, LAYERS.indexOf(folder) + 1);
  return ENTRY_POINTS[folder] && [...ENTRY_POINTS[folder], folder];
}

/** A package's name, or the path of a source file within the library. */
function targetOf(file, specifier) {
  if (!specifier.startsWith('.')) return specifier;
  return path.posix.join(path.posix.dirname(file), specifier).replace(/\.([cm]?)js$/, '.$1ts');
}

function specifiersIn(source) {
  return ts.preProcessFile(source, true, true).importedFiles.map(({ fileName }) => fileName);
}

function faultsOf(file, source) {
  const folder = folderOf(file);
  const allowed = importableFrom(folder);
  if (!allowed) return [`${folder}/ is not a layer. Give it a place in scripts/check-imports.js.`];

  return specifiersIn(source).flatMap((specifier) => {
    const target = targetOf(file, specifier);
    if (specifier.startsWith('.') && !allowed.includes(folderOf(target)))
      return [`imports '${specifier}', but may import only from ${allowed.filter(Boolean).join(', ')}.`];
    if (folder !== 'postgres' && BEHIND_THE_DOOR.test(target) && !DRIVER_ADAPTERS.includes(file))
      return [`imports '${specifier}'. Go through postgres/index.ts.`];
    if (/^nestjs-plannable(\/|$)/.test(specifier)) return [`imports '${specifier}'. Use a relative path.`];
    return FORBIDDEN_PACKAGES[folder]?.test(specifier)
      ? [`imports '${specifier}', which ${folder}/ must not depend on.`]
      : [];
  });
}

/** The files that are loaded with this one. Compiling it drops the imports of types. */
function runtimeImportsOf(file, source) {
  const compilerOptions = { module: 'esnext', target: 'esnext', verbatimModuleSyntax: true };
  const { outputText } = ts.transpileModule(source, { compilerOptions });
  return specifiersIn(outputText).map((specifier) => targetOf(file, specifier));
}

function circlesIn(imports) {
  const [circles, visited] = [[], new Set()];
  const visit = (file, trail) => {
    if (trail.includes(file)) circles.push([...trail.slice(trail.indexOf(file)), file]);
    if (visited.has(file)) return;
    visited.add(file);
    for (const next of imports.get(file) ?? []) visit(next, [...trail, file]);
  };
  for (const file of imports.keys()) visit(file, []);
  return circles;
}

function report(file, fault) {
  console.error(`${path.join(root, file)}: ${fault}`);
  process.exitCode = 1;
}

const imports = new Map();
for (const entry of readdirSync(root, { recursive: true, encoding: 'utf8' })) {
  if (!/\.[cm]?ts$/.test(entry)) continue;
  const [file, source] = [entry.replaceAll(path.sep, '/'), readFileSync(path.join(root, entry), 'utf8')];
  for (const fault of faultsOf(file, source)) report(file, fault);
  if (!file.endsWith('.d.ts')) imports.set(file, runtimeImportsOf(file, source));
}
for (const circle of circlesIn(imports)) report(circle[0], `imports itself: ${circle.join(' -> ')}.`);
if (DRIVER_ADAPTERS.length > MOST_DRIVER_ADAPTERS)
  report(
    'postgres/index.ts',
    `At most ${MOST_DRIVER_ADAPTERS} files may go round it. Widen the door instead.`,
  );
