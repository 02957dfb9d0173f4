import { cpSync, WriteStream } from 'node:fs';
import { currentScope } from '../../scope/context.js';
import { guardingScope } from '../network/exemptions.js';
import { nodeBinding } from '../node-binding.js';
import { patch } from '../patch.js';
import { ignoreUnheardRefusals } from '../unheard-refusals.js';
import { BindingCall } from './binding-call.js';
import { CHANGES } from './changes.js';
import { RunFiles } from './run-files.js';
import { LOOK_UPS } from './staged-files.js';

type BindingMethod = (this: object, ...args: unknown[]) => unknown;
type CopyFolder = (this: object, from: string, to: string, ...flags: boolean[]) => void;

/** These change a file through its descriptor, most of them even if it was opened only for reading. */
const BY_DESCRIPTOR = ['fchmod', 'fchown', 'futimes', 'ftruncate'];

/** Not every version of Node has these. Without them it uses the others. */
const SHORTCUTS = /Sync|Utf8/;

/**
 * Stops changes to files, other than the run's own new ones in the temporary folder and those in `allowPaths`.
 * Writing needs no guard of its own, because opening a file for writing is the change.
 */
export function guardFiles(): void {
  const methods = [...Object.keys(CHANGES), ...BY_DESCRIPTOR];
  const required = methods.filter((method) => !SHORTCUTS.test(method));
  const binding = nodeBinding('fs', required);
  for (const method of methods) if (method in binding) guardMethod(binding, method);
  if ('cpSyncCopyDir' in binding) guardFolderCopies(binding);
  ignoreUnheardRefusals(WriteStream.prototype);
}

function guardMethod(binding: object, method: string): void {
  const changesOf = CHANGES[method];
  patch<BindingMethod>(binding, method, function guarded(original, ...given): unknown {
    const args = RunFiles.redirect(currentScope(), method, given);
    const scope = guardingScope();
    if (!scope) {
      // An inline effect or a source is its run's own code.
      if (changesOf && !currentScope()) RunFiles.noteOutsideChanges(() => changesOf(...args));
      return original.apply(this, args);
    }
    const files = RunFiles.of(scope);
    const call = new BindingCall(args, () => original.apply(this, args));
    const changes = changesOf ? changesOf(...args) : files.changesThrough(args[0] as number);
    const refused = changes.find((change) => !files.permits(change));
    if (refused) {
      const overwrites = files.takesUpload && (refused.action === 'alter' || refused.action === 'replace');
      return call.refuse(scope, overwrites ? 'overwrite' : 'file', refused.path);
    }
    if (!files.stage(method, args, changes)) return call.make(files.begin(method, args, changes));
    redirectLookUps(binding);
    return guarded.call(this, original, ...args);
  });
}

/** Only an app that has previewed an upload pays for this. */
function redirectLookUps(binding: object): void {
  for (const method of LOOK_UPS.filter((name) => name in binding))
    patch<BindingMethod>(binding, method, function (original, ...args) {
      return original.apply(this, RunFiles.redirect(currentScope(), method, args));
    });
}

/** Node copies a whole folder in one native call, unless it has a filter to ask. Then each step passes the guards. */
function guardFolderCopies(binding: object): void {
  patch<CopyFolder>(binding, 'cpSyncCopyDir', function (copy, from, to, ...flags) {
    if (!guardingScope()) return copy.call(this, from, to, ...flags);
    const [force, dereference, errorOnExist, verbatimSymlinks, preserveTimestamps] = flags;
    const options = { force, dereference, errorOnExist, verbatimSymlinks, preserveTimestamps };
    cpSync(from, to, { ...options, recursive: true, filter: () => true });
  });
}
