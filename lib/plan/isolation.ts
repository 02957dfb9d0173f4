import { isRecord } from './json.js';
import type { IsolationClass } from './plan.js';

/** A request as `locks` and `authorize` see it: a route's parts before any pipe, or a method's arguments. */
export interface OperationInput {
  readonly params: Readonly<Record<string, string>>;
  readonly query: Readonly<Record<string, unknown>>;
  readonly body: unknown;
  readonly args: readonly unknown[];
}

export type Isolation =
  | 'serializable'
  | 'snapshot'
  | Readonly<{ class: 'bounded-staleness'; maxAge: number }>
  | Readonly<{ class: 'coordinated'; locks: (input: OperationInput) => readonly string[] }>;

/** The isolation that one plan or decision is held to. */
export interface ResolvedIsolation {
  readonly class: IsolationClass;
  /** Under `bounded-staleness`, how old an input may be, in milliseconds. */
  readonly maxAge: number | null;
  readonly locks: readonly string[];
}

const WEAKEST_FIRST = ['bounded-staleness', 'snapshot', 'serializable', 'coordinated'] as const;

export function isAtLeast(isolation: ResolvedIsolation, floor: IsolationClass): boolean {
  return WEAKEST_FIRST.indexOf(isolation.class) >= WEAKEST_FIRST.indexOf(floor);
}

export function resolveIsolation(isolation: Isolation, input: OperationInput): ResolvedIsolation {
  if (typeof isolation === 'string') return { class: isolation, maxAge: null, locks: [] };
  if (isolation.class !== 'coordinated')
    return { class: isolation.class, maxAge: isolation.maxAge, locks: [] };
  return { class: 'coordinated', maxAge: null, locks: isolation.locks(input).map(String) };
}

/**
 * Combines isolations: the strongest class, the shortest age, and all the locks, sorted so that holders cannot
 * deadlock.
 */
export function strictest(all: readonly ResolvedIsolation[]): ResolvedIsolation {
  const strongest = WEAKEST_FIRST.findLast((name) => all.some((isolation) => isolation.class === name))!;
  return {
    class: strongest,
    maxAge: strongest === 'bounded-staleness' ? Math.min(...all.map(({ maxAge }) => maxAge!)) : null,
    locks: [...new Set(all.flatMap(({ locks }) => locks))].toSorted(),
  };
}

export function isolationClassOf(isolation: unknown): IsolationClass | undefined {
  const name = isRecord(isolation) ? isolation.class : isolation;
  return WEAKEST_FIRST.find((known) => known === name);
}

export function isIsolation(value: unknown): value is Isolation {
  const name = isolationClassOf(value);
  if (!isRecord(value)) return name === 'serializable' || name === 'snapshot';
  if (name === 'coordinated') return typeof value.locks === 'function';
  return name === 'bounded-staleness' && (value.maxAge as number) > 0;
}
