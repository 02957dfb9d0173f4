import { basename, dirname, join, relative, resolve } from 'node:path';
import { text } from './changes.js';
import { statsOf } from './real-path.js';

/** The methods of Node's `fs` binding that only look at a path. */
export const LOOK_UPS = ['access', 'existsSync', 'stat', 'lstat', 'readdir', 'readlink', 'realpath'];

/** Which arguments are paths, where that is not just the first. The last is the one that a call may create. */
const PATH_ARGUMENTS: Readonly<Record<string, readonly number[]>> = {
  rename: [0, 1],
  copyFile: [0, 1],
  link: [0, 1],
  symlink: [1],
  cpSyncCheckPaths: [0, 1],
  cpSyncOverrideFile: [0, 1],
};

/**
 * Keeps what a preview stores out of the app's folders. Each new file or folder is made in a private one instead, and
 * the preview's calls to `fs` are redirected there. So it sees the paths that an execution will, and nobody else does.
 */
export class StagedFiles {
  /** Where each one is, by the path at which the preview believes it to be. */
  readonly #places = new Map<string, string>();

  constructor(private readonly makeFolder: () => string) {}

  /** Gives a private place to what a call is about to create, from the first missing folder down. */
  add(method: string, args: readonly unknown[]): void {
    let path = resolve(text(args[PATH_ARGUMENTS[method]?.at(-1) ?? 0]));
    while (dirname(path) !== path && !statsOf(dirname(path))) path = dirname(path);
    this.#places.set(path, join(this.makeFolder(), basename(path)));
  }

  redirect(method: string, args: readonly unknown[]): unknown[] {
    const paths = PATH_ARGUMENTS[method] ?? [0];
    return args.map((arg, at) =>
      paths.includes(at) && typeof arg !== 'number' ? (this.#placeOf(resolve(text(arg))) ?? arg) : arg,
    );
  }

  #placeOf(path: string): string | undefined {
    for (let entry = path; dirname(entry) !== entry; entry = dirname(entry)) {
      const place = this.#places.get(entry);
      if (place) return join(place, relative(entry, path));
    }
    return undefined;
  }
}
