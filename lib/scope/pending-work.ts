import { AsyncResource, createHook, type HookCallbacks } from 'node:async_hooks';
import { currentContext, currentScope, enterContext, type Context } from './context.js';

/** Milliseconds for which work that nobody awaits is waited for. */
export const UNAWAITED_WAIT = 1000;

/** The fields of Node's timers, requests and streams that tell whether they have anything left to do. */
interface Resource {
  readonly _destroyed?: boolean;
  readonly _idleTimeout?: number;
  readonly _repeat?: number | null;
  readonly _onTimeout?: (() => void) | null;
  readonly ondone?: unknown;
  readonly buffer?: unknown;
  hasRef?(): boolean;
}

interface Work {
  readonly type: string;
  readonly resource: Resource;
  readonly startedAt: number;
}

const watchers = new Set<PendingWork>();

/**
 * The context in which a run started each job of a native add-on. Node 24 calls such a job's callback in no context, so
 * what that went on to write would be real. An entry may outlive its run, and keeps the hook on until the callback.
 */
const addOnContexts = new Map<number, Context>();

/**
 * The timers, file operations and background jobs that some code has started, and that have not finished. Sockets are
 * left out, since they outlive any one use, and so are promises, which make no progress by themselves.
 */
export class PendingWork {
  // Node 24 can leave promises out of a hook, which makes it much cheaper.
  static readonly #hook = createHook({
    trackPromises: false,
    init(id, type, _trigger, resource) {
      if (type === 'PROMISE' || !(isTimer(type) || type === 'ZLIB' || isRequest(type, resource))) return;
      if (/[a-z]/.test(type) && !isTimer(type) && currentScope()) addOnContexts.set(id, currentContext()!);
      for (const watcher of watchers)
        if (watcher.owns()) watcher.#started.set(id, { type, resource, startedAt: performance.now() });
    },
    before(id) {
      const context = addOnContexts.get(id);
      if (context) enterContext(context);
    },
    after(id) {
      if (addOnContexts.delete(id)) PendingWork.#disableIfIdle();
      for (const watcher of watchers) {
        const type = watcher.#started.get(id)?.type;
        if (type && type !== 'Timeout' && type !== 'ZLIB') watcher.#started.delete(id);
      }
    },
  } as HookCallbacks);

  readonly #started = new Map<number, Work>();
  readonly #holds = new Set<object>();

  /** Watches until `stop()`. `owns` is asked in the async context of the code that starts each piece of work. */
  constructor(readonly owns: () => boolean) {
    if (watchers.add(this).size === 1) PendingWork.#hook.enable();
  }

  /** Whether any work can be expected to finish by a time of `performance.now()`. With `Infinity`, whether any is left. */
  hasWorkDueBy(time: number): boolean {
    if (this.#holds.size > 0) return true;
    for (const [id, work] of this.#started) {
      if (work.resource._destroyed) this.#started.delete(id);
      else if (isUnfinished(work) && dueTime(work) <= time) return true;
    }
    return false;
  }

  /** Counts work that Node does not know of, such as a job in a queue, until the returned function is called. */
  hold(): () => void {
    const release = (): void => void this.#holds.delete(release);
    this.#holds.add(release);
    return release;
  }

  /** Stops waiting for a timer or a request, such as one that a guard has failed in Node's place. */
  forget(resource: object): void {
    for (const [id, work] of this.#started) if (work.resource === resource) this.#started.delete(id);
  }

  stop(): void {
    this.#started.clear();
    this.#holds.clear();
    if (watchers.delete(this)) PendingWork.#disableIfIdle();
  }

  static #disableIfIdle(): void {
    if (watchers.size + addOnContexts.size === 0) PendingWork.#hook.disable();
  }
}

function isTimer(type: string): boolean {
  return type === 'Timeout' || type === 'Immediate';
}

/** Work that calls back once. Node names its own in capitals, and an add-on such as bcrypt names its own as it likes. */
function isRequest(type: string, resource: object): boolean {
  if (resource instanceof AsyncResource || type === 'TickObject') return false;
  return /^(FSREQ|FILEHANDLECLOSEREQ|GET\w+REQWRAP|(?!HTTP)\w+REQUEST$)|[a-z]/.test(type);
}

function isUnfinished({ type, resource }: Work): boolean {
  if (isTimer(type)) return resource.hasRef!();
  if (type === 'ZLIB') return Boolean(resource.buffer);
  // node:crypto makes a request for a synchronous call too, and gives it no callback.
  return !type.endsWith('REQUEST') || resource.ondone !== undefined;
}

function dueTime({ type, resource, startedAt }: Work): number {
  if (type !== 'Timeout') return startedAt;
  // RxJS's delay() and timer() use a repeating timer, which they clear when it first fires.
  const repeats = resource._repeat && !/^bound (flush)?$/.test(resource._onTimeout?.name ?? '');
  return repeats ? Infinity : startedAt + resource._idleTimeout!;
}
