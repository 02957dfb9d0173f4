import { refusal } from '../plan/problem.js';

export type CallerId = string | number | bigint;

/** A caller's id as text. Only a string or a number will do: `undefined` or an object would be everyone's id. */
export function identifyCaller(id: unknown): string {
  if ((typeof id === 'string' && id !== '') || typeof id === 'bigint' || Number.isFinite(id))
    return String(id as CallerId);
  throw refusal(
    'caller_unknown',
    'The caller could not be identified.',
    "Send credentials. If you did, PlannableModule's caller option must return a string or a number, and its guards must authenticate the plan endpoints.",
  );
}
