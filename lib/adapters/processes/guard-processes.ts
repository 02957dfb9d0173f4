import { ChildProcess } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { constants } from 'node:os';
import { guardingScope } from '../network/exemptions.js';
import { nodeBinding } from '../node-binding.js';
import { patch } from '../patch.js';
import { isLateInExecution, refuseOrAwaitCommit, undeclaredEffect } from '../undeclared-effect.js';
import { canStartLate, startLate } from './late-process.js';

type SpawnOptions = Readonly<{ file: string; stdio?: unknown }>;
type Spawn = (this: ChildProcess, options: SpawnOptions) => unknown;
type SpawnSync = (this: object, options: SpawnOptions) => object;

/** Stops child processes. The caller sees what it would if the program were missing, with the refusal as the error. */
export function guardProcesses(): void {
  patch<Spawn>(ChildProcess.prototype, 'spawn', function (spawn, options) {
    const scope = guardingScope();
    if (!scope) return spawn.call(this, options);
    if (isLateInExecution(scope) && canStartLate(options.stdio)) {
      const permission = refuseOrAwaitCommit(scope, 'process', options.file);
      return startLate(this, options.stdio, permission, (real) => spawn.call(real, options));
    }
    const refusal = undeclaredEffect(scope, 'process', options.file);
    // Node then sets up the streams, fails, and releases everything by itself.
    const result = spawn.call(this, { file: `/${randomUUID()}`, stdio: options.stdio });
    reportAs(this, refusal);
    return result;
  });

  patch<SpawnSync>(nodeBinding('spawn_sync', ['spawn']), 'spawn', function (spawn, options) {
    const scope = guardingScope();
    return scope ? failedResult(undeclaredEffect(scope, 'process', options.file)) : spawn.call(this, options);
  });
}

function reportAs(child: ChildProcess, refusal: Error): void {
  const emit = child.emit.bind(child) as (event: string, ...args: unknown[]) => boolean;
  Object.assign(child, {
    emit: (event: string, ...args: unknown[]) => emit(event, ...(event === 'error' ? [refusal] : args)),
    // There is no process id, and a signal to id 0 would go to the app's own process group.
    kill: () => false,
  });
  for (const emitter of [child, ...(child.stdio ?? [])]) emitter?.on('error', () => {});
}

/** Node reads `error` as a number, and then assigns the exception that it makes of that. */
function failedResult(refusal: Error): object {
  let error: number | Error = -constants.errno.EPERM;
  return {
    pid: 0,
    status: null,
    signal: null,
    output: null,
    get error() {
      return error;
    },
    set error(_exception) {
      error = refusal;
    },
  };
}
