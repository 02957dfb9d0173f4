import { AsyncResource } from 'node:async_hooks';
import type { EventEmitter } from 'node:events';
import { Logger } from '@nestjs/common';
import { Repository } from 'typeorm';
import { currentScope, outsideScope } from './context.js';
import { patch } from './patch.js';
import type { Scope } from './scope.js';

type CreateEmitter = (...args: unknown[]) => EventEmitter;

const HOOKS_MODULE: string = 'typeorm-transactional/dist/hooks/index.js';

let installing: Promise<void> | undefined;

/** Holds typeorm-transactional's commit hooks for the real commit. The package is loaded only if the app uses it. */
export function holdCommitHooks(): Promise<void> | undefined {
  // initializeTransactionalContext() puts this accessor there.
  if (!Object.hasOwn(Repository.prototype, 'manager')) return undefined;
  return (installing ??= install().catch((error: unknown) =>
    new Logger('Plannable').warn(
      `typeorm-transactional could not be loaded, so its commit hooks will run as part of the handler: ${String(error)}`,
    ),
  ));
}

async function install(): Promise<void> {
  const hooks = (await import(HOOKS_MODULE)) as { default?: object };
  patch<CreateEmitter>(hooks.default ?? hooks, 'createEventEmitterInNewContext', (create) => (...args) => {
    const emitter = create(...args);
    const scope = currentScope();
    if (scope) emitter.emit = holding(scope, emitter);
    return emitter;
  });
}

function holding(scope: Scope, emitter: EventEmitter): EventEmitter['emit'] {
  const emit = emitter.emit.bind(emitter);
  return (event, ...args: unknown[]) => {
    if (event !== 'commit') return emit(event, ...args);
    for (const hook of emitter.listeners(event) as (() => Promise<void> | void)[]) {
      scope.findings.assume(
        'commit-hooks',
        'What runOnTransactionCommit hooks do after the commit is not in this plan.',
      );
      scope.afterCommit.push(AsyncResource.bind(async () => outsideScope(hook)));
    }
    return true;
  };
}
