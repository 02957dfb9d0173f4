// Installs the working tree's package into the apps in test/package, outside the checkout, and runs them.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { pathToFileURL } from 'node:url';

const checkout = process.cwd();
const manifest = readManifest(checkout);
const workspace = mkdtempSync(path.join(tmpdir(), 'plannable-package-'));
const source = path.join(workspace, 'source');
const tarball = path.join(workspace, `${manifest.name}-${manifest.version}.tgz`);

// In a git hook, these would point the copy's git commands at the checkout.
for (const name of ['GIT_DIR', 'GIT_INDEX_FILE', 'GIT_WORK_TREE']) delete process.env[name];

function readManifest(folder) {
  return JSON.parse(readFileSync(path.join(folder, 'package.json'), 'utf8'));
}

function run(cwd, command, ...args) {
  console.log(`\n[${path.basename(cwd)}] ${command} ${args.join(' ')}`);
  const { status, error } = spawnSync(command, args, { cwd, stdio: 'inherit' });
  if (status === 0) return;
  console.error(`\nThat step failed${error ? ` (${error.message})` : ''}. Its files are kept in ${cwd}.`);
  process.exit(1);
}

/** A repository of the working tree, so that uncommitted work is tested and the checkout's dist/ is left alone. */
function copySource() {
  const files = execFileSync('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
    encoding: 'utf8',
  });
  for (const file of files.split('\0').filter(existsSync)) cpSync(file, path.join(source, file));
  const settings = ['user.name=test', 'user.email=test@example.com', 'commit.gpgsign=false'];
  run(source, 'git', 'init', '--quiet');
  run(source, 'git', 'add', '--all');
  run(
    source,
    'git',
    ...settings.flatMap((setting) => ['-c', setting]),
    'commit',
    '--quiet',
    '--message=Source',
  );
  symlinkSync(path.join(checkout, 'node_modules'), path.join(source, 'node_modules'));
}

/** A version that the app's own package.json names wins over that in `peers`. */
function install(name, specifier, peers = {}) {
  const app = path.join(workspace, name);
  cpSync(path.join(source, 'test/package', name), app, { recursive: true });
  const own = readManifest(app);
  const devDependencies = { ...peers, ...own.devDependencies };
  writeFileSync(path.join(app, 'package.json'), JSON.stringify({ ...own, devDependencies }));
  run(app, 'npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', '--loglevel=error', specifier);
  return app;
}

/** Returns the folder of the installed package. */
function testApp(name, specifier) {
  const optionalPeers = Object.keys(manifest.peerDependenciesMeta).map((peer) => [
    peer,
    manifest.devDependencies[peer],
  ]);
  const app = install(name, specifier, Object.fromEntries(optionalPeers));
  cpSync(path.join(source, 'test/package/src'), path.join(app, 'src'), { recursive: true });
  const reexports = Object.keys(manifest.exports)
    .filter((entry) => entry !== './package.json')
    .map((entry, at) => `export * as entry${at} from '${path.posix.join(manifest.name, entry)}';\n`);
  writeFileSync(path.join(app, 'src/entry-points.ts'), reexports.join(''));

  run(app, 'npm', 'run', '--silent', 'build');
  run(app, 'node', 'dist/entry-points.js');
  run(app, 'npm', 'start', '--silent');
  run(app, 'npm', 'test', '--silent');
  return path.join(app, 'node_modules', manifest.name);
}

copySource();
run(source, 'npm', 'pack', '--loglevel=error', '--pack-destination', workspace);
run(source, 'node_modules/.bin/publint', 'run', '--strict', tarball);
run(source, 'node_modules/.bin/attw', '--no-definitely-typed', '--format=ascii', tarball);

const embeddedDatabase = path.join(source, 'dist/esm/testing/embedded/embedded-database.js');
run(install('no-optional-peers', tarball), 'node', 'main.js', embeddedDatabase);

const packed = testApp('nest11-commonjs', tarball);
const unflagged = spawnSync('npx', ['jest'], {
  cwd: path.join(workspace, 'nest11-commonjs'),
  env: { ...process.env, NODE_OPTIONS: '' },
  encoding: 'utf8',
});
assert.match(unflagged.stderr, /The embedded database needs a flag under jest/);

const cloned = testApp('nest12-esm', `git+${pathToFileURL(source).href}`);
// Both routes give the same files, so each app vouches for both.
run(workspace, 'diff', '--recursive', '--brief', '--exclude=node_modules', packed, cloned);

run(source, 'node', '--test-reporter=spec', 'test/package/bundles.js', workspace);

rmSync(workspace, { recursive: true });
console.log('\nThe package works in every app.');
