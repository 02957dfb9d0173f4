import {
  isIsolation,
  isolationClassOf,
  resolveIsolation,
  strictest,
  type Isolation,
  type ResolvedIsolation,
} from '../plan/isolation.js';
import type { CallerId } from './caller.js';
import { stepsOf } from './combined-operation.js';
import type { HeldRequest, Operation } from './operation.js';

export interface Policy {
  /** Change it with the rules. A plan made under another version is stale. */
  readonly version: string;
  /** The least isolation for this operation and caller. It can tighten an operation's own, and never loosen it. */
  readonly isolation?: (operation: string, caller: CallerId) => Isolation | undefined;
}

export const DEFAULT_POLICY: Policy = { version: '1' };

export const ISOLATION_FORMS =
  "'serializable', 'snapshot', { class: 'bounded-staleness', maxAge } or { class: 'coordinated', locks: (input) => [...] }";

/** The strictest of each step's operation, the policy and the decision. */
export function isolationFor(
  policy: Policy,
  held: HeldRequest,
  decision?: ResolvedIsolation,
): ResolvedIsolation {
  const asked = stepsOf(held).flatMap(({ operation, input }) =>
    [
      operation.options.isolation ?? 'serializable',
      requiredIsolation(policy, operation, held.callerId),
    ].flatMap((isolation) => (isolation ? resolveIsolation(isolation, input) : [])),
  );
  return strictest([...asked, ...(decision ? [decision] : [])]);
}

/** Whether plans of this operation take named locks. A direct call takes none, so by default it is then refused. */
export function isCoordinated(policy: Policy, operation: Operation, caller: CallerId | undefined): boolean {
  const imposed = caller === undefined ? undefined : requiredIsolation(policy, operation, caller);
  return [operation.options.isolation, imposed].map(isolationClassOf).includes('coordinated');
}

function requiredIsolation(policy: Policy, { name }: Operation, caller: CallerId): Isolation | undefined {
  const isolation = policy.isolation?.(name, caller) ?? undefined;
  if (isolation === undefined || isIsolation(isolation)) return isolation;
  throw new TypeError(
    `policy.isolation returned ${JSON.stringify(isolation)} for ${name}. Return undefined, ${ISOLATION_FORMS}.`,
  );
}
