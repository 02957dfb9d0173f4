// Each lib/<name>/index.ts, apart from postgres's, is the entry point nestjs-plannable/<name>. Checks that
// package.json lists exactly those, or with --write makes it so.
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';

const names = readdirSync('lib')
  .filter((name) => name !== 'postgres' && existsSync(`lib/${name}/index.ts`))
  .sort();

function conditions(file) {
  const build = (format) => ({
    types: `./dist/${format}/${file}.d.ts`,
    default: `./dist/${format}/${file}.js`,
  });
  const [esm, cjs] = [build('esm'), build('cjs')];
  // Whatever can require() an ES module gets that build too, so that an app has one of each class. Node knows the first
  // of these conditions, and bundlers the second.
  const whereEsmLoads = { 'module-sync': esm.default, module: esm.default };
  return { import: esm, require: { types: cjs.types, ...whereEsmLoads, default: cjs.default } };
}

const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
const wanted = {
  ...manifest,
  exports: {
    '.': conditions('index'),
    ...Object.fromEntries(names.map((name) => [`./${name}`, conditions(`${name}/index`)])),
    './package.json': './package.json',
  },
  // For `moduleResolution: node10`, which ignores `exports`.
  typesVersions: {
    '*': Object.fromEntries(names.map((name) => [name, [conditions(`${name}/index`).require.types]])),
  },
};

if (process.argv.includes('--write')) {
  writeFileSync('package.json', `${JSON.stringify(wanted, null, 2)}\n`);
} else if (!isDeepStrictEqual(manifest, wanted)) {
  console.error(
    'package.json does not list the entry points in lib/. Run: node scripts/entry-points.js --write',
  );
  process.exitCode = 1;
}
