import { AsyncResource } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import { Repository } from 'typeorm';
import { currentScope, outsideScope } from '../scope/context.js';
import type { Scope } from '../scope/scope.js';
import optionalPackages from './packages/optional-packages.cjs';
import { loadedCopies, rejectBundledCopies, unreachableCopy } from './packages/package-copies.js';
import { patch } from './patch.js';

type CreateEmitter = (...args: unknown[]) => EventEmitter;

interface Hooks {
  getTransactionalContextHook(): EventEmitter;
}

const PACKAGE = 'typeorm-transactional';
const HARM = 'its runOnTransactionCommit hooks would run in previews';
const ASSUMPTION = 'What runOnTransactionCommit hooks do after the commit is not in this plan.';
/** Occurs once in each copy of the package, minified or not. */
const SIGNATURE = /\.TYPEORM_HOOK_NAME\s*=\s*\\?["'`]@transactional/g;

let installed = false;

/**
 * Holds typeorm-transactional's commit hooks for the real commit, or rejects if they are out of reach. The package is
 * loaded only if the app uses it. An app may begin to after start-up, so each run calls this too.
 */
export async function holdCommitHooks(): Promise<void> {
  if (installed || !isInUse()) return;
  const own = optionalPackages.load('typeorm-transactional/dist/hooks/index.js');
  const loaded = loadedCopies(`${PACKAGE}/dist/hooks/index.js`);
  rejectBundledCopies(PACKAGE, SIGNATURE, own !== undefined && !loaded.includes(own), HARM);
  const copies = (own ? [own, ...loaded] : loaded) as Hooks[];
  if (!copies.some(isInitialized)) throw unreachableCopy(PACKAGE, HARM);
  for (const hooks of copies) {
    patch<CreateEmitter>(hooks, 'createEventEmitterInNewContext', (create, ...args) => {
      const emitter = create(...args);
      const scope = currentScope();
      if (scope) emitter.emit = deferringCommitHooks(scope, emitter);
      return emitter;
    });
  }
  installed = true;
}

/** Whether the app has called `initializeTransactionalContext()`, which gives repositories a `manager` setter. */
function isInUse(): boolean {
  if (!Object.hasOwn(Repository.prototype, 'manager')) return false;
  const repository = Object.assign(Object.create(Repository.prototype) as object, { manager: undefined });
  return '@transactional/entity-manager' in repository;
}

/** Outside a transaction every copy throws here, but only an uninitialized one names the function to call first. */
function isInitialized(hooks: Hooks): boolean {
  try {
    hooks.getTransactionalContextHook();
    return true;
  } catch (error) {
    return !String(error).includes('initializeTransactionalContext');
  }
}

function deferringCommitHooks(scope: Scope, emitter: EventEmitter): EventEmitter['emit'] {
  const emit = emitter.emit.bind(emitter);
  return (event, ...args: unknown[]) => {
    if (event !== 'commit') return emit(event, ...args);
    for (const hook of emitter.listeners(event) as (() => Promise<void> | void)[]) {
      scope.findings.assume('commit-hooks', ASSUMPTION);
      scope.afterCommit.push(AsyncResource.bind(async () => outsideScope(hook)));
    }
    return true;
  };
}
