// This file is CommonJS in both builds, because only `require` can load an optional package synchronously.

type Specifier =
  | 'class-transformer'
  | `class-transformer/${'cjs' | 'esm5' | 'esm2015'}/storage.js`
  | 'class-validator'
  | 'graphql'
  | 'multer'
  | 'rxjs/internal/operators/mergeInternals'
  | 'typeorm-transactional/dist/hooks/index.js';

/**
 * A module of an optional package, or undefined if that is not installed. Each `require` is spelled out, so that a
 * bundler links it to the app's own copy, and stands directly in the `try`, so that a bundler lets it be missing.
 */
function load(specifier: Specifier): object | undefined {
  try {
    switch (specifier) {
      case 'class-transformer':
        return require('class-transformer') as object;
      case 'class-transformer/cjs/storage.js':
        return require('class-transformer/cjs/storage.js') as object;
      case 'class-transformer/esm5/storage.js':
        return require('class-transformer/esm5/storage.js') as object;
      case 'class-transformer/esm2015/storage.js':
        return require('class-transformer/esm2015/storage.js') as object;
      case 'class-validator':
        return require('class-validator') as object;
      case 'graphql':
        return require('graphql') as object;
      case 'multer':
        return require('multer') as object;
      case 'rxjs/internal/operators/mergeInternals':
        return require('rxjs/internal/operators/mergeInternals') as object;
      case 'typeorm-transactional/dist/hooks/index.js':
        return require('typeorm-transactional/dist/hooks/index.js') as object;
    }
  } catch (cause) {
    if ((cause as { code?: string }).code === 'MODULE_NOT_FOUND') return undefined;
    if (!String(cause).includes('Dynamic require')) throw cause;
    throw new Error(
      `nestjs-plannable could not load ${specifier}, because this ESM bundle has no require(). Give esbuild this banner: ` +
        "import { createRequire as createBundleRequire } from 'node:module'; const require = createBundleRequire(import.meta.url);",
      { cause },
    );
  }
}

/** The loaded modules, as whatever runs this file sees them: Node, jest or webpack. An ESM bundle has none. */
function cache(): NodeJS.Dict<NodeJS.Module> {
  return require.cache ?? {};
}

export = { load, cache };
