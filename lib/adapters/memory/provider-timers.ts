import { currentContext, inContext } from '../../scope/context.js';

type Timer = NodeJS.Timeout & {
  _onTimeout: ((...args: unknown[]) => void) | null;
  readonly _repeat: number | null;
};

/**
 * A timer that is kept in a provider's field serves every request, and whether this run starts it depends on the
 * others. So it is no part of the plan: an execution's runs as if a direct call had started it, and a preview's can
 * write nothing. Any other value is left alone.
 */
export function releaseTimer(value: unknown): void {
  const { scope, outbound } = currentContext() ?? {};
  if (!scope || outbound || !isTimer(value) || !value._onTimeout) return;
  const [timer, callback] = [value, value._onTimeout];
  scope.pendingWork.forget(timer);
  scope.assumeLaterWork();
  timer._onTimeout = (...args: unknown[]) =>
    inContext(scope.mode === 'preview' ? { scope, detached: true } : {}, () => callback.apply(timer, args));
  // Nobody else has a preview's timer, and so nobody else could stop it.
  if (scope.mode === 'preview' && timer._repeat) scope.cleanUps.push(() => clearInterval(timer));
}

/** What a preview sees of another request's timer: one that has been cleared, so that clearing it harms nobody. */
export function inertIfTimer(value: object): object {
  if (!isTimer(value)) return value;
  const inert = setTimeout(() => {});
  clearTimeout(inert);
  return inert;
}

export function isTimer(value: unknown): value is Timer {
  return typeof value === 'object' && value !== null && Object.hasOwn(value, '_onTimeout');
}
