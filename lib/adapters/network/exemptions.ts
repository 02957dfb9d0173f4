import { currentContext } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';

const EXEMPT = Symbol.for('nestjs-plannable.exempt');

/** The current scope, unless the code is in an inline effect or a source, which may use the network. */
export function guardingScope(): Scope | undefined {
  const context = currentContext();
  return context?.outbound ? undefined : context?.scope;
}

/** Marks a socket or a database client that the guards leave alone, such as the run's own connection. */
export function setExempt(channel: object, exempt: boolean): void {
  Reflect.set(channel, EXEMPT, exempt);
}

export function isExempt(channel: object): boolean {
  return Reflect.get(channel, EXEMPT) === true;
}
