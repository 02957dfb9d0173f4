import { rm, stat } from 'node:fs/promises';
import type { IncomingMessage } from 'node:http';
import { RunFiles } from '../../adapters/files/run-files.js';
import { isRecord } from '../../plan/json.js';
import type { Scope } from '../../scope/scope.js';
import { isMultipart } from './multipart.js';

/** How far the time of a file may lag behind the clock, in milliseconds. */
const CLOCK_TICK = 20;

/** The files of one multipart request. They stay on the disk only if its execution commits. */
export class Upload {
  #scope: Scope | undefined;

  private constructor(
    private readonly request: IncomingMessage,
    /** What multer has stored as middleware, and so outside any run. */
    private readonly stored: readonly string[],
  ) {}

  /** Undefined for any other request. A file that is older than `since` has been overwritten, and is left alone. */
  static async of(request: IncomingMessage | undefined, since: number): Promise<Upload | undefined> {
    if (!request || !isMultipart(request.headers['content-type'])) return undefined;
    const { file, files } = request as Readonly<{ file?: unknown; files?: object }>;
    const all: unknown[] = [file, ...Object.values(files ?? {})].flat();
    const paths = all.flatMap((each) =>
      isRecord(each) && 'destination' in each && typeof each.path === 'string' ? [each.path] : [],
    );
    const stats = await Promise.all(paths.map((path) => stat(path).catch(() => undefined)));
    const isNew = (_path: string, at: number): boolean => (stats[at]?.birthtimeMs ?? 0) >= since - CLOCK_TICK;
    return new Upload(request, paths.filter(isNew));
  }

  /** Lets a run store the files. */
  allowIn(scope: Scope): void {
    const { request, stored } = this;
    this.#scope = scope;
    RunFiles.of(scope).acceptUpload(
      stored,
      () => request.readableDidRead || request.readableFlowing !== null,
    );
  }

  listIn(scope: Scope): void {
    RunFiles.of(scope).listStored();
  }

  /** A run removes its own files. This removes those of middleware. */
  async close(): Promise<void> {
    if (this.#scope?.mayHaveCommitted) return;
    await Promise.allSettled(this.stored.map((path) => rm(path, { force: true })));
  }
}
