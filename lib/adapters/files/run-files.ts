import { fstatSync, mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { outsideScope } from '../../scope/context.js';
import { itemOf } from '../../scope/effect-log.js';
import type { Scope } from '../../scope/scope.js';
import { AllowedPaths } from './allowed-paths.js';
import type { Outcome } from './binding-call.js';
import { text, type Change } from './changes.js';
import { OwnFiles } from './own-files.js';
import { isWithin, realTarget, statsOf } from './real-path.js';
import { StagedFiles } from './staged-files.js';

const byScope = new WeakMap<Scope, RunFiles>();

/** The executions of uploads that are under way. */
const storing = new Set<RunFiles>();

/** What one run may change on the disk, and what it has made there, which is removed unless it commits. */
export class RunFiles {
  readonly #allowed: AllowedPaths;
  readonly #own = new OwnFiles();
  /** The real path behind each descriptor that the run has opened. */
  readonly #opened = new Map<number, string>();
  readonly #creations = new Set<Promise<void>>();
  #hasCleanUp = false;
  /** Set if the request is an upload. */
  #isUploadRead: (() => boolean) | undefined;
  #staged: StagedFiles | undefined;

  private constructor(private readonly scope: Scope) {
    this.#allowed = new AllowedPaths(scope.app.allowPaths);
  }

  static of(scope: Scope): RunFiles {
    if (!byScope.has(scope)) byScope.set(scope, new RunFiles(scope));
    return byScope.get(scope)!;
  }

  /** The arguments of a call to the `fs` binding, with the places at which the run's staged files really are. */
  static redirect(scope: Scope | undefined, method: string, args: unknown[]): unknown[] {
    const files = scope && byScope.get(scope);
    return files && files.#staged ? files.#staged.redirect(method, args) : args;
  }

  /** Another request may write to the name that an upload's run has chosen. The file is then no longer the run's to remove. */
  static noteOutsideChanges(changes: () => readonly Change[]): void {
    if (storing.size === 0) return;
    for (const { path } of changes()) for (const files of storing) files.#own.delete(path);
  }

  permits(change: Change): boolean {
    const { action, path } = change;
    if (this.#allowed.permit(change)) return true;
    if (action === 'alter') return this.#own.has(path);
    if (action === 'remove' || action === 'replace') return this.#own.hasAllOf(path);
    // A closed run may have had its clean-up already.
    if (this.scope.closed) return false;
    // A handler may make the upload's folder before it reads the upload.
    const isForUpload = action === 'create-folder' ? this.#isUploadRead !== undefined : this.takesUpload;
    return isForUpload || isWithin(this.#allowed.temporaryFolder, path);
  }

  /**
   * Lets the run create new files in any folder, as disk storage does, once it reads the upload. So a caller gains
   * nothing by sending one to another kind of route.
   */
  acceptUpload(isRead: () => boolean): void {
    this.#isUploadRead = isRead;
    if (this.scope.mode === 'execute') storing.add(this);
    this.scope.cleanUps.push(async () => {
      await this.#cleanUp();
      storing.delete(this);
    });
    this.#hasCleanUp = true;
  }

  get takesUpload(): boolean {
    return this.#isUploadRead?.() ?? false;
  }

  /** In the preview of an upload, stages what a permitted call would create under a name that others may use too. */
  stage(method: string, args: readonly unknown[], changes: readonly Change[]): boolean {
    if (!this.#isUploadRead || this.scope.mode !== 'preview' || method === 'mkdtemp') return false;
    const isShared = (change: Change): boolean =>
      change.action.startsWith('create') && !this.#allowed.permit(change) && !this.#own.has(change.path);
    if (!changes.some(isShared)) return false;
    this.#staged ??= new StagedFiles(() => {
      const folder = outsideScope(() => mkdtempSync(join(this.#allowed.temporaryFolder, 'plannable-')));
      this.#own.addTree(folder);
      return folder;
    });
    this.#staged.add(method, args);
    return true;
  }

  /** Lists the files that a commit would leave. Only their number is shown and compared, since names may be random. */
  listStored(): void {
    const kind = { type: 'file_stored', kind: 'derived', cause: null, irreversible: false } as const;
    for (const _path of this.#own.files) this.scope.effects.add(kind, itemOf(null, undefined));
  }

  /** Notes the changes of a permitted call that is about to be made. The result must be told how the call ended. */
  begin(method: string, args: readonly unknown[], changes: readonly Change[]): (outcome: Outcome) => void {
    const tracked = changes.filter((change) => !this.#allowed.permit(change));
    const created = tracked.filter(({ action }) => action.startsWith('create')).map(({ path }) => path);
    const removed = tracked.filter(({ action }) => action === 'remove').map(({ path }) => path);
    const folders = removed.filter((path) => statsOf(path)?.isDirectory());
    const opened = method.startsWith('open') && realTarget(text(args[0]));
    const finish = created.length > 0 ? this.#beginCreation() : undefined;
    if (method !== 'mkdtemp') for (const path of created) this.#own.add(path);

    return ({ error, result }) => {
      finish?.();
      if (error) {
        // The name is someone else's, or is still free for them to take.
        for (const path of created) if (error.code === 'EEXIST' || !statsOf(path)) this.#own.delete(path);
        return;
      }
      if (opened)
        this.#opened.set(typeof result === 'number' ? result : (result as { fd: number }).fd, opened);
      for (const path of removed) this.#own.delete(path);
      if (method !== 'rmdir') for (const path of folders) this.#own.deleteBelow(path);
      if (method === 'mkdtemp' && finish) this.#own.addTree(realTarget(decode(result, args[1])));
      if (method === 'rename')
        for (const { action, path } of tracked) if (action !== 'remove') this.#own.addTree(path);
    };
  }

  /** What a call such as `fchmod` would change. A descriptor that was opened outside the run is not the run's concern. */
  changesThrough(descriptor: number): Change[] {
    const path = this.#opened.get(descriptor);
    return path && isSameFile(descriptor, path) ? [{ action: 'alter', path }] : [];
  }

  #beginCreation(): () => void {
    if (!this.#hasCleanUp) this.scope.cleanUps.push(() => this.#cleanUp());
    this.#hasCleanUp = true;
    let finish!: () => void;
    const creation = new Promise<void>((resolve) => (finish = resolve));
    this.#creations.add(creation);
    return () => {
      this.#creations.delete(creation);
      finish();
    };
  }

  async #cleanUp(): Promise<void> {
    if (this.scope.mayHaveCommitted) return;
    await Promise.all(this.#creations);
    outsideScope(() => this.#own.removeAll());
  }
}

/** The name that `mkdtemp` gave, in the encoding that its caller asked for. */
function decode(name: unknown, encoding: unknown): string {
  return text(typeof name === 'string' ? Buffer.from(name, (encoding ?? 'utf8') as BufferEncoding) : name);
}

/** A descriptor's number is used again once it has been closed. */
function isSameFile(descriptor: number, path: string): boolean {
  try {
    const [open, named] = [fstatSync(descriptor), statsOf(path)];
    return open.ino === named?.ino && open.dev === named.dev;
  } catch {
    return false;
  }
}
