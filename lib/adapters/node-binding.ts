import { runInThisContext } from 'node:vm';

/**
 * One of Node's native modules, through which every form of a public API passes, however early it was imported.
 * Throws if this Node does not offer it, since a preview would then make its changes for real.
 */
export function nodeBinding(name: string, methods: readonly string[]): Record<string, unknown> {
  try {
    // Under jest, `process` is a copy.
    const realProcess = runInThisContext('process') as { binding(name: string): Record<string, unknown> };
    const binding = realProcess.binding(name);
    const missing = methods.filter((method) => typeof binding[method] !== 'function');
    if (missing.length > 0) throw new Error(`It lacks ${missing.join(', ')}.`);
    return binding;
  } catch (cause) {
    throw new Error(
      `nestjs-plannable cannot keep a preview from changing files or starting processes, because process.binding('${name}') ` +
        `is not usable on Node ${process.version}. The handler was not run. Use Node 20 to 24, without its permission model.`,
      { cause },
    );
  }
}
