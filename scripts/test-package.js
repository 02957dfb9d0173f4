// Installs the working tree's package into the apps in test/package, outside the checkout, and runs them.
// Usage: node scripts/test-package.js [app ...]
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { pathToFileURL } from 'node:url';
import { untestedLowestVersions } from './lowest-versions.js';

const checkout = process.cwd();
const manifest = readManifest(checkout);
const workspace = mkdtempSync(path.join(tmpdir(), 'plannable-package-'));
const source = path.join(workspace, 'source');
const fixtures = path.join(source, 'test/package');
const tarball = path.join(workspace, `${manifest.name}-${manifest.version}.tgz`);

const AT_ONCE = 3;
const QUIET_INSTALL = ['--no-audit', '--no-fund', '--prefer-offline', '--loglevel=error'];

// In a git hook, these would point the copy's git commands at the checkout.
for (const name of ['GIT_DIR', 'GIT_INDEX_FILE', 'GIT_WORK_TREE']) delete process.env[name];

/** The slowest come first, since several run at once. */
const APPS = {
  'nest12-esm': testApp,
  'nest-new': testGeneratedApp,
  'nest11-commonjs': async (app) => {
    await testApp(app);
    const { output } = await attempt(app, 'npx', ['jest'], { NODE_OPTIONS: '' });
    assert.match(output, /The embedded database needs a flag under jest/);
  },
  'nest10-fastify': testApp,
  'nest10-express': testApp,
  'nest11.0': testApp,
  'no-optional-peers': async (app) => {
    await install(app);
    await run(app, 'node', 'main.js', path.join(source, 'dist/esm/testing/embedded/embedded-database.js'));
  },
};

function readManifest(folder) {
  const file = path.join(folder, 'package.json');
  return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : {};
}

async function attempt(cwd, command, args, env = {}) {
  const child = spawn(command, args, {
    cwd,
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const [status] = await once(child, 'close');
  return { status, output };
}

async function run(cwd, command, ...args) {
  const startedAt = Date.now();
  const { status, output } = await attempt(cwd, command, args);
  const step = `[${path.basename(cwd)}] ${command} ${args.join(' ')}`;
  console.log(`\n${step} (${Math.round((Date.now() - startedAt) / 1000)} s)\n${output}`.trimEnd());
  if (status !== 0) throw new Error(`${step} failed.`);
}

/** A repository of the working tree, so that uncommitted work is tested and the checkout's dist/ is left alone. */
async function copySource() {
  const files = execFileSync('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
    encoding: 'utf8',
  });
  for (const file of files.split('\0').filter(existsSync)) cpSync(file, path.join(source, file));
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'];
  await run(source, 'git', 'init', '--quiet');
  await run(source, 'git', 'add', '--all');
  await run(
    source,
    'git',
    ...settings.flatMap((setting) => ['-c', setting]),
    'commit',
    '--quiet',
    '--message=Source',
  );
  symlinkSync(path.join(checkout, 'node_modules'), path.join(source, 'node_modules'));
}

/** Lays the app's folder in test/package over what it has so far. A version that the app names wins over `peers`. */
async function install(app, peers = {}) {
  const generated = readManifest(app);
  cpSync(path.join(fixtures, path.basename(app)), app, { recursive: true });
  const own = readManifest(app);
  const merged = { ...generated, ...own };
  for (const field of ['scripts', 'dependencies', 'devDependencies'])
    merged[field] = { ...generated[field], ...own[field] };
  for (const [name, range] of Object.entries(peers))
    if (!(name in merged.dependencies)) merged.devDependencies[name] ??= range;
  writeFileSync(path.join(app, 'package.json'), JSON.stringify(merged));
  await run(app, 'npm', 'install', ...QUIET_INSTALL, tarball);
}

/** Builds the shared sources, with every optional peer, and runs their checks in Node and in the app's test runner. */
async function testApp(app) {
  cpSync(path.join(fixtures, 'src'), path.join(app, 'src'), { recursive: true });
  const optionalPeers = Object.keys(manifest.peerDependenciesMeta);
  await install(app, Object.fromEntries(optionalPeers.map((peer) => [peer, manifest.devDependencies[peer]])));
  const tsconfig = path.join(fixtures, `tsconfig.${readManifest(app).type}.json`);
  cpSync(tsconfig, path.join(app, 'tsconfig.json'), { force: false });
  const hasGraphql = '@nestjs/graphql' in readManifest(app).dependencies;
  if (hasGraphql) cpSync(path.join(fixtures, 'graphql'), path.join(app, 'src'), { recursive: true });
  const reexports = Object.keys(manifest.exports)
    .filter((entry) => entry !== './package.json')
    .map((entry, at) => `export * as entry${at} from '${path.posix.join(manifest.name, entry)}';\n`);
  writeFileSync(path.join(app, 'src/entry-points.ts'), reexports.join(''));

  await run(app, 'npm', 'run', '--silent', 'build');
  await run(app, 'node', 'dist/entry-points.js');
  await run(app, 'npm', 'start', '--silent');
  if (hasGraphql) await run(app, 'node', 'dist/mutation.js');
  await run(app, 'npm', 'test', '--silent', '--if-present');
}

/** The app has `@nestjs/observe`, whose telemetry goes to a server of this script's. */
async function testGeneratedApp(app) {
  const collector = createServer((request, response) => request.resume().on('end', () => response.end('{}')));
  await once(collector.listen(0, '127.0.0.1').unref(), 'listening');
  process.env.OBSERVE_ENDPOINT = `http://127.0.0.1:${collector.address().port}`;
  const nest = path.join(source, 'node_modules/.bin/nest');
  await run(
    workspace,
    nest,
    'new',
    path.basename(app),
    '--no-interactive',
    '--skip-install',
    '--skip-skills',
    '--skip-git',
  );
  await testApp(app);
}

async function testPackageFiles() {
  await run(source, 'node_modules/.bin/publint', 'run', '--strict', tarball);
  await run(source, 'node_modules/.bin/attw', '--no-definitely-typed', '--format=ascii', tarball);
}

/** A git clone gives the same files as the tarball, so the apps vouch for both. */
async function testGitInstall() {
  const installed = await Promise.all(
    Object.entries({ cloned: `git+${pathToFileURL(source).href}`, packed: tarball }).map(
      async ([name, specifier]) => {
        await run(
          workspace,
          'npm',
          'install',
          ...QUIET_INSTALL,
          '--legacy-peer-deps',
          '--prefix',
          name,
          specifier,
        );
        return path.join(name, 'node_modules', manifest.name);
      },
    ),
  );
  await run(workspace, 'diff', '--recursive', '--brief', '--exclude=node_modules', ...installed);
}

/** Runs every task, a few at a time, and then throws if any has failed. */
async function runAll(tasks) {
  const failures = [];
  const queue = tasks.values();
  const work = async () => {
    for (const task of queue) await task().catch((error) => failures.push(error.message));
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  if (failures.length > 0) throw new Error(failures.join('\n'));
}

const untested = untestedLowestVersions(
  manifest.peerDependencies,
  Object.keys(APPS).map((name) => readManifest(path.join('test/package', name))),
);
assert.ok(
  untested.length === 0,
  `Pin these in the apps of test/package, or raise their peer ranges: ${untested.join(', ')}`,
);
const chosen = process.argv.slice(2);
for (const name of chosen) assert.ok(name in APPS, `The apps are ${Object.keys(APPS).join(', ')}.`);

console.log(`Working in ${workspace}, which is kept if a step fails.`);
await copySource();
await run(source, 'npm', 'pack', '--loglevel=error', '--pack-destination', workspace);
const taskOf = (name) => () => APPS[name](path.join(workspace, name));

if (chosen.length > 0) {
  await runAll(chosen.map(taskOf));
} else {
  const testApps = async () => {
    await runAll([...Object.keys(APPS).map(taskOf), testPackageFiles]);
    await run(source, 'node', '--test-reporter=spec', 'test/package/bundles.js', workspace);
  };
  await runAll([testGitInstall, testApps]);
}

rmSync(workspace, { recursive: true });
console.log('\nThe package works in every app that was run.');
