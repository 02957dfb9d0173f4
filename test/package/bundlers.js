// Each function bundles `entry` into the file `output`, with the settings that docs/production.md gives.
import assert from 'node:assert/strict';
import path from 'node:path';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import webpack from 'webpack';

/** Packages that Nest and TypeORM load only on demand, and that these apps do not install. */
const UNUSED = ['@nestjs/microservices', '@nestjs/websockets', '@nestjs/platform-socket.io', 'expo-sqlite'];

const COMMONJS_GLOBALS = `
  import { createRequire as createBundleRequire } from 'node:module';
  const require = createBundleRequire(import.meta.url), __dirname = import.meta.dirname;`;

export async function withEsbuild(entry, output, { external = [], ...options } = {}) {
  const esm = output.endsWith('.mjs');
  await build({
    entryPoints: [entry],
    outfile: output,
    bundle: true,
    platform: 'node',
    format: esm ? 'esm' : 'cjs',
    banner: { js: esm ? COMMONJS_GLOBALS : '' },
    external: [...UNUSED, ...external],
    logLevel: 'error',
    ...options,
  });
}

export async function withWebpack(entry, output, { external = [], ...options } = {}) {
  const esm = output.endsWith('.mjs');
  const isExternal = (request) =>
    [...UNUSED, ...external].some((name) => `${request}/`.startsWith(`${name}/`));
  const stats = await promisify(webpack)({
    entry,
    mode: 'none',
    target: 'node20.19',
    output: { path: path.dirname(output), filename: path.basename(output), module: esm },
    experiments: { outputModule: esm },
    externalsType: esm ? 'node-commonjs' : 'commonjs',
    externals: ({ request }, done) => done(null, isExternal(request) ? request : undefined),
    ...options,
  });
  assert.ok(!stats.hasErrors(), stats.toString('errors-only'));
}
