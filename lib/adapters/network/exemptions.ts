import { currentContext } from '../../scope/context.js';
import type { Scope } from '../../scope/scope.js';

const EXEMPT = Symbol.for('nestjs-plannable.exempt');

/** The scope that the running code may not reach out of. */
export function guardingScope(): Scope | undefined {
  const context = currentContext();
  return context?.outbound ? undefined : context?.scope;
}

/** Marks a socket or a database client whose traffic is accounted for elsewhere. */
export function setExempt(channel: object, exempt: boolean): void {
  Reflect.set(channel, EXEMPT, exempt);
}

export function isExempt(channel: object): boolean {
  return Reflect.get(channel, EXEMPT) === true;
}
