import { existsSync, mkdtempSync } from 'node:fs';
import { copyFile, rm } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import { tmpdir } from 'node:os';
import { join, relative } from 'node:path';
import { RunFiles } from '../../adapters/files/run-files.js';
import { divertDiskStorage, type DiskFile } from '../../adapters/multer.js';
import { isRecord } from '../../plan/json.js';
import type { Scope } from '../../scope/scope.js';
import { isMultipart } from './multipart.js';

/** A file that middleware has stored in a private folder, with where it was meant to go. */
type DivertedFile = Readonly<{ file: DiskFile; from: string; to: DiskFile }>;

/**
 * The files of one multipart request. They stay on the disk only if its execution commits. Middleware runs outside any
 * run, so multer is given private folders there, and each run copies the files to their places under its own guard.
 */
export class Upload {
  /** The app's folder, by the private one that stands for it. */
  readonly #destinations = new Map<string, string>();
  #diverted: readonly DivertedFile[] | undefined;

  private constructor(private readonly request: IncomingMessage) {
    divertDiskStorage(request, (destination) => {
      if (this.#diverted) return undefined;
      const folder = mkdtempSync(join(tmpdir(), 'plannable-'));
      this.#destinations.set(folder, destination);
      return folder;
    });
  }

  /** Call it before the app is given the request. Undefined for one that is no upload. */
  static of(request: IncomingMessage): Upload | undefined {
    return isMultipart(request.headers['content-type']) ? new Upload(request) : undefined;
  }

  /** Lets a run store the files, and stores those that middleware has read. */
  async storeIn(scope: Scope): Promise<void> {
    const { request } = this;
    RunFiles.of(scope).acceptUpload(() => request.readableDidRead || request.readableFlowing !== null);
    for (const { file, from, to } of (this.#diverted ??= this.#findDiverted())) {
      await scope
        .enter(() => copyFile(from, to.path))
        .catch((error: unknown) => {
          if (!scope.accountsFor(error)) throw error;
        });
      Object.assign(file, to);
    }
  }

  listIn(scope: Scope): void {
    RunFiles.of(scope).listStored();
  }

  /** A run removes its own files. This removes those of middleware. */
  async close(): Promise<void> {
    const folders = [...this.#destinations.keys()];
    await Promise.allSettled(folders.map((folder) => rm(folder, { recursive: true, force: true })));
  }

  #findDiverted(): DivertedFile[] {
    const { file, files } = this.request as Readonly<{ file?: unknown; files?: object }>;
    const all = [file, ...Object.values(files ?? {})].flat().filter(isRecord) as unknown as DiskFile[];
    return all.flatMap((each) => {
      const destination = this.#destinations.get(each.destination);
      // Later middleware may have moved the file on, or removed it.
      if (destination === undefined || !each.path.startsWith(each.destination) || !existsSync(each.path))
        return [];
      const path = join(destination, relative(each.destination, each.path));
      return [{ file: each, from: each.path, to: { destination, path } }];
    });
  }
}
