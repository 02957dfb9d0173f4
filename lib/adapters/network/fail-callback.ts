import { setImmediate } from 'node:timers';

/** Gives an error to the callback among a call's arguments, on a later turn. Returns whether there is one. */
export function failCallback(args: readonly unknown[], error: unknown): boolean {
  const callback = args.findLast((arg) => typeof arg === 'function') as
    ((error: unknown) => void) | undefined;
  if (callback) setImmediate(callback, error);
  return callback !== undefined;
}
