// Usage: node bundles.js <the folder in which scripts/test-package.js has installed and built the apps>
import assert from 'node:assert/strict';
import { execFile, fork } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdtempSync } from 'node:fs';
import { createServer } from 'node:net';
import path from 'node:path';
import { pipeline } from 'node:stream';
import { it } from 'node:test';
import { setTimeout } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { withEsbuild, withWebpack } from './bundlers.js';

const workspace = process.argv[2];
const [commonjs, esm, bare] = ['nest11-commonjs', 'nest12-esm', 'no-optional-peers'].map((name) =>
  path.join(workspace, name),
);
const PEERS = ['class-transformer', 'typeorm-transactional'];
const FRAMEWORK = ['@nestjs', 'typeorm', 'pg', 'reflect-metadata', 'rxjs'];
const ON_DEMAND = ['@fastify/static', 'class-transformer/storage'];
const MINIFIED = { minify: true, keepNames: true };
const PRODUCTION = {
  mode: 'production',
  optimization: { minimizeOptions: { javascript: { keep_classnames: true } } },
};

// The apps take turns on one embedded database, which they reach through a port.
const embedded = path.join(workspace, 'source/dist/esm/testing/embedded/embedded-database.js');
const database = await (await import(pathToFileURL(embedded).href)).startEmbeddedDatabase();
const server = createServer((socket) => pipeline(socket, database.options.extra.stream(), socket, () => {}));
await once(server.listen(0, '127.0.0.1'), 'listening');
const env = { DATABASE_URL: `postgres://postgres@127.0.0.1:${server.address().port}/postgres` };

cpSync(path.join(esm, 'dist'), path.join(bare, 'dist'), { recursive: true });

const entryOf = (app) => path.join(app, 'dist', app === bare ? 'notes-alone.js' : 'notes-with-peers.js');
/** A file in a new folder, from which the app's node_modules can be reached. */
const beside = (app, name) => path.join(mkdtempSync(path.join(app, 'bundle-')), name);
/** A file in a new folder, from which no node_modules can be reached. */
const alone = (name) => beside(workspace, name);

function copyWasm(app, output) {
  const name = 'libpg-query.wasm';
  cpSync(path.join(app, 'node_modules/libpg-query/wasm', name), path.join(path.dirname(output), name));
}

/** The app's entry, in a folder where it finds other copies of these packages than the library does. */
function withOwnCopies(app, packages) {
  const entry = beside(app, 'notes-with-peers.js');
  cpSync(path.join(app, 'dist'), path.dirname(entry), { recursive: true });
  for (const folder of packages.map((name) => path.join('node_modules', name)))
    cpSync(path.join(app, folder), path.join(path.dirname(entry), folder), { recursive: true });
  return entry;
}

/** Gives `check` the app's address, or else what it printed before it failed. */
async function withApp(file, check) {
  const child = fork(file, { cwd: path.dirname(file), env, silent: true, timeout: 60_000 });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (chunk) => (output += chunk));
  const closed = once(child, 'close');
  const [url] = await Promise.race([once(child, 'message'), closed.then(() => [])]);
  try {
    await check(url, output);
  } finally {
    child.kill();
    await closed;
  }
}

function expectToWork(file, { peers = true } = {}) {
  return withApp(file, async (url, output) => {
    assert.ok(url, output);
    const send = async (method, route) => (await fetch(url + route, { method })).json();

    const plan = await send('POST', '/notes/plan');
    assert.equal(plan.status, 'ready', JSON.stringify(plan));
    assert.equal(plan.changes[0].rows[0].after.text, 'hello');
    assert.deepEqual(
      { showsRemark: JSON.stringify(plan).includes('off the record'), ...(await send('GET', '/notes')) },
      { showsRemark: !peers, notes: 0, hooks: 0 },
    );

    await send('POST', plan.links.execute);
    for (let polls = 0; peers && polls < 100 && !(await send('GET', '/notes')).hooks; polls++)
      await setTimeout(20);
    assert.deepEqual(await send('GET', '/notes'), { notes: 1, hooks: peers ? 1 : 0 });
  });
}

function expectNotToStart(file, message) {
  return withApp(file, (url, output) => {
    assert.equal(url, undefined, 'The app started.');
    assert.match(output, message);
  });
}

for (const { bundler, bundle, app, name, options } of [
  { bundler: 'esbuild', bundle: withEsbuild, app: commonjs, name: 'main.cjs' },
  { bundler: 'esbuild', bundle: withEsbuild, app: esm, name: 'main.mjs' },
  { bundler: 'minifying esbuild', bundle: withEsbuild, app: esm, name: 'main.mjs', options: MINIFIED },
  { bundler: 'webpack', bundle: withWebpack, app: commonjs, name: 'main.cjs' },
  { bundler: 'minifying webpack', bundle: withWebpack, app: esm, name: 'main.mjs', options: PRODUCTION },
]) {
  await it(`${bundler}'s ${name} asks for the wasm file, and then works with no node_modules`, async () => {
    const output = alone(name);
    await bundle(entryOf(app), output, options);
    await expectNotToStart(output, /Error: The SQL parser could not load .* copy node_modules/);
    copyWasm(app, output);
    await expectToWork(output);
  });
}

await it('a bundle previews, executes, delivers and verifies, and holds one build of the library', async () => {
  const output = beside(esm, 'main.mjs');
  await withEsbuild(path.join(esm, 'dist/main.js'), output, {
    keepNames: true,
    external: ['libpg-query', '@electric-sql/pglite', ...ON_DEMAND],
  });
  await promisify(execFile)(process.execPath, [output]);
});

for (const field of ['main', 'module', 'es2015']) {
  await it(`a bundle of each package's "${field}" build works beside node_modules, with libpg-query external`, async () => {
    const output = beside(esm, 'main.mjs');
    await withEsbuild(entryOf(esm), output, {
      ...MINIFIED,
      external: ['libpg-query'],
      mainFields: [field, 'main'],
    });
    await expectToWork(output);
  });
}

await it('a bundle that leaves every package external works, as nest build --webpack makes it', async () => {
  const output = beside(commonjs, 'main.cjs');
  await withWebpack(entryOf(commonjs), output, { external: [...FRAMEWORK, ...PEERS, 'nestjs-plannable'] });
  await expectToWork(output);
});

await it('a bundle works when only the main files of the optional packages are external', async () => {
  const output = beside(commonjs, 'main.cjs');
  const externals = [/^(@nestjs\/.*|typeorm|pg|libpg-query)$/, ...PEERS];
  await withWebpack(entryOf(commonjs), output, { externals });
  await expectToWork(output);
});

// Nest itself does not build until the two validation packages are external. The library needs no more than that.
for (const { bundler, bundle, options } of [
  {
    bundler: 'esbuild',
    bundle: withEsbuild,
    options: { ...MINIFIED, external: ['class-validator', 'class-transformer'] },
  },
  {
    bundler: 'webpack',
    bundle: withWebpack,
    options: { externals: [/^(class-\w+|@nestjs\/(microservices|websockets|platform-socket).*)$/] },
  },
]) {
  await it(`${bundler} bundles an app that has no optional package`, async () => {
    const output = alone('main.mjs');
    await bundle(entryOf(bare), output, options);
    copyWasm(bare, output);
    await expectToWork(output, { peers: false });
  });
}

await it('the lowest versions of the optional packages hide excluded values and hold commit hooks', () =>
  expectToWork(entryOf(path.join(workspace, 'nest10-express'))));

await it('an unbundled app works with its own copies of the optional packages', () =>
  expectToWork(withOwnCopies(esm, PEERS)));

for (const peer of PEERS) {
  const message = new RegExp(`Error: The app has a copy of ${peer} that nestjs-plannable cannot reach`);

  await it(`a bundle with two copies of ${peer} does not start`, async () => {
    const output = beside(esm, 'main.mjs');
    await withEsbuild(withOwnCopies(esm, [peer]), output, { ...MINIFIED, external: ['libpg-query'] });
    await expectNotToStart(output, message);
  });

  await it(`a bundle with ${peer} inside and the library outside does not start`, async () => {
    const output = beside(commonjs, 'main.cjs');
    const external = [...FRAMEWORK, 'nestjs-plannable', ...PEERS.filter((other) => other !== peer)];
    await withEsbuild(entryOf(commonjs), output, { external });
    await expectNotToStart(output, message);
  });
}

await it('an ESM bundle with no require() asks for a banner, and works with it', async () => {
  const output = beside(esm, 'main.mjs');
  const options = {
    ...MINIFIED,
    external: [...FRAMEWORK, ...PEERS, 'libpg-query', '@opentelemetry/api', 'path-to-regexp'],
  };
  await withEsbuild(entryOf(esm), output, { ...options, banner: {} });
  await expectNotToStart(output, /Error: nestjs-plannable could not load .* Give esbuild this banner/);
  await withEsbuild(entryOf(esm), output, options);
  await expectToWork(output);
});

await it('a bundle whose classes have lost their names does not start', async () => {
  const output = beside(commonjs, 'main.cjs');
  await withEsbuild(entryOf(commonjs), output, { external: ['libpg-query'], minify: true });
  await expectNotToStart(output, /Error: A minifier has renamed the app's classes/);
});

await it('an app whose data source comes from another copy of typeorm does not start', async () => {
  const output = beside(commonjs, 'main.cjs');
  const external = ['@nestjs', 'pg', 'reflect-metadata', 'nestjs-plannable'];
  await withEsbuild(path.join(commonjs, 'dist/notes-alone.js'), output, { external });
  await expectNotToStart(output, /Error: The app has a copy of typeorm that nestjs-plannable cannot reach/);
});

server.close();
await database.close();
