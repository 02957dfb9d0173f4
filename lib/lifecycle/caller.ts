import { refusal, type PlanError } from '../plan/problem.js';

export type CallerId = string | number | bigint;

/** Only a string or a number will do: `undefined` or an object would be everyone's id. */
export function isCallerId(id: unknown): id is CallerId {
  return (typeof id === 'string' && id !== '') || typeof id === 'bigint' || Number.isFinite(id);
}

/** The id of a caller of `Planner`, as text. */
export function identifyCaller(id: unknown): string {
  if (isCallerId(id)) return String(id);
  throw callerUnknown('Planner was given no id.', 'Pass { caller } with a string or a number.');
}

export function callerUnknown(cause: string, repair: string): PlanError {
  return refusal('caller_unknown', `The caller could not be identified. ${cause}`, repair);
}
