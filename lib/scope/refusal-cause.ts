import { Blocker } from '../plan/issue.js';

/** Whether this is the library's refusal, or a client's wrapping of one. */
export function isCausedByRefusal(error: unknown): boolean {
  const chain = new Set<unknown>([error]);
  for (const link of chain) {
    if (link instanceof Blocker) return true;
    const { cause, driverError } = Object(link) as { cause?: unknown; driverError?: unknown };
    chain.add(cause).add(driverError);
  }
  return false;
}
