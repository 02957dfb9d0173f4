import { readdirSync, rmdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isWithin, statsOf } from './real-path.js';

/**
 * The files and folders that one run has made, by their real paths. A folder with a chosen name, such as `uploads`,
 * may come to hold other requests' files too, so only one from `mkdtemp` is the run's with all that is in it.
 */
export class OwnFiles {
  readonly #entries = new Set<string>();
  readonly #trees = new Set<string>();

  add(path: string): void {
    this.#entries.add(path);
  }

  addTree(path: string): void {
    this.#entries.add(path);
    this.#trees.add(path);
  }

  /** Gives up a path, which someone else may use next. */
  delete(path: string): void {
    this.#entries.delete(path);
    this.#trees.delete(path);
  }

  /** The same for a folder that has been moved or removed with all that was in it. */
  deleteBelow(folder: string): void {
    for (const path of this.#entries) if (isWithin(folder, path)) this.delete(path);
  }

  has(path: string): boolean {
    return this.#entries.has(path) || this.#isInTree(path);
  }

  /** Whether the path is the run's own, and so is everything below it. */
  hasAllOf(path: string): boolean {
    if (this.#isInTree(path)) return true;
    return this.#entries.has(path) && namesIn(path).every((name) => this.hasAllOf(join(path, name)));
  }

  /** Those that are on the disk now, other than folders. */
  get files(): string[] {
    return [...this.#entries].filter((path) => statsOf(path)?.isDirectory() === false);
  }

  /** Removes them from the disk, the deepest first. */
  removeAll(): void {
    for (const path of [...this.#entries].sort((a, b) => b.length - a.length)) {
      const stats = statsOf(path);
      if (!stats) continue;
      if (this.#trees.has(path) || !stats.isDirectory()) rmSync(path, { recursive: true, force: true });
      else if (namesIn(path).length === 0) rmdirSync(path);
    }
    this.#entries.clear();
    this.#trees.clear();
  }

  #isInTree(path: string): boolean {
    return this.#trees.has(path) || (dirname(path) !== path && this.#isInTree(dirname(path)));
  }
}

function namesIn(path: string): string[] {
  try {
    return statsOf(path)?.isDirectory() ? readdirSync(path) : [];
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ENOENT') return [];
    throw error;
  }
}
