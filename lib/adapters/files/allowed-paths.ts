import { tmpdir } from 'node:os';
import { relative, resolve, sep } from 'node:path';
import type { Change } from './changes.js';
import { isWithin, realEntry, realTarget } from './real-path.js';

/** The folders in the temporary folder where compilers keep their output. A lazy `require` may write there. */
const COMPILER_CACHE = /^(jest(_[a-z\d]+)?|tsx-[^.]+|ts-node-[a-f\d]{64}|(v8|node)-compile-cache(-\d+)?)$/;

/** The paths that a run may change for good, even in a preview. */
export class AllowedPaths {
  readonly temporaryFolder = realTarget(tmpdir());
  readonly #paths: readonly string[];

  constructor(allowPaths: readonly string[]) {
    this.#paths = allowPaths.flatMap((path) => [realEntry(resolve(path)), realTarget(resolve(path))]);
  }

  permit({ action, path }: Change): boolean {
    if (this.#paths.some((allowed) => isWithin(allowed, path)) || this.#isCompilerCache(path)) return true;
    // An allowed log file is of no use without the folder that it goes in.
    return action === 'create-folder' && this.#paths.some((allowed) => isWithin(path, allowed));
  }

  #isCompilerCache(path: string): boolean {
    if (`${path}${sep}`.includes(`${sep}node_modules${sep}.cache${sep}`)) return true;
    return COMPILER_CACHE.test(relative(this.temporaryFolder, path).split(sep)[0]!);
  }
}
