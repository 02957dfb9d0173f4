// A package keeps its state in its own modules, so the library must work on the very copy that the app uses.
import { existsSync, readFileSync } from 'node:fs';
import { sep } from 'node:path';
import { nodeRequire } from '../../scope/node-require.js';

/** The exports of a file, such as `'pg/lib/client.js'`, from each installed copy that Node has loaded it from. */
export function loadedCopies(file: string): object[] {
  const ending = `/${file}`.replaceAll('/', sep);
  return Object.entries(nodeRequire.cache).flatMap(([path, loaded]) =>
    loaded && path.endsWith(ending) ? [loaded.exports as object] : [],
  );
}

/**
 * Throws if the app's scripts have a copy of a package bundled into them that the library is not linked to. Such a
 * copy leaves no trace at run time, so it is found by its text.
 * @param signature A global pattern that matches once in each copy.
 * @param ownIsBundled Whether the library's own copy is in a bundle, and so accounts for one match.
 */
export function rejectBundledCopies(
  name: string,
  signature: RegExp,
  ownIsBundled: boolean,
  harm: string,
): void {
  const matches = appScripts().flatMap((path) => readFileSync(path, 'latin1').match(signature) ?? []);
  if (matches.length > (ownIsBundled ? 1 : 0)) throw unreachableCopy(name, harm);
}

export function unreachableCopy(name: string, harm: string): Error {
  return new Error(
    `The app has a copy of ${name} that nestjs-plannable cannot reach, so ${harm}. ` +
      `Install one copy only: "npm ls ${name}" lists them, and "npm dedupe" or "overrides" in package.json merges them. ` +
      `If nestjs-plannable is external to a bundle, mark ${name} as external too.`,
  );
}

/** The main script, and the CommonJS files that have been loaded from outside node_modules. */
function appScripts(): string[] {
  const loaded = Object.keys(nodeRequire.cache).filter(
    (path) => /\.c?js$/.test(path) && !path.includes(`${sep}node_modules${sep}`),
  );
  return [...new Set([...mainScript(), ...loaded])].filter((path) => existsSync(path));
}

function mainScript(): string[] {
  try {
    return [nodeRequire.resolve(process.argv[1]!)];
  } catch {
    // The process was started with no script, as by `node --eval`.
    return [];
  }
}
