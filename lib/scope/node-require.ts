/** Node's own `require`, whose `cache` lists the loaded CommonJS modules. A bundler would replace an imported one. */
export const nodeRequire = process.getBuiltinModule('node:module').createRequire(process.execPath);
