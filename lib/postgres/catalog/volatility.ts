import type { Statement } from '../syntax/statement.js';
import { collect } from '../syntax/tree.js';
import type { Catalog } from './catalog.js';
import type { Behaviour } from './functions.js';

/** Parts of a query that choose among values and yield none. */
const CONDITIONS = new Set(['whereClause', 'havingClause', 'quals', 'sortClause', 'agg_filter', 'expr']);

const VARYING: readonly Behaviour[] = ['clock', 'random', 'user volatile'];

/** The calls that give an expression's value something from the clock or from chance, by their locations. */
export function varyingCalls(catalog: Catalog, tree: unknown): Map<number, Behaviour> {
  const keywords = collect(tree, 'SQLValueFunction', CONDITIONS).filter(({ op }) => /TIME|DATE/.test(op!));
  const calls = collect(tree, 'FuncCall', CONDITIONS).filter((call) =>
    VARYING.includes(catalog.behaviourOf(call)),
  );
  return new Map([
    ...keywords.map(({ location = 0 }) => [location, 'clock'] as const),
    ...calls.map((call) => [call.location ?? 0, catalog.behaviourOf(call)] as const),
  ]);
}

/** Whether an expression's value differs from run to run. */
export function yieldsVaryingValue(catalog: Catalog, tree: unknown): boolean {
  return varyingCalls(catalog, tree).size > 0;
}

/** Whether a statement reads any table, other than the one that it writes. */
export function readsRows(catalog: Catalog, parts: readonly Statement[]): boolean {
  return (
    parts.some(({ references }) => references.relations.length > 0) || callsAny(catalog, parts, 'user stable')
  );
}

export function callsAny(catalog: Catalog, parts: readonly Statement[], ...behaviours: Behaviour[]): boolean {
  return parts.some(({ references }) =>
    references.calls.some((call) => behaviours.includes(catalog.behaviourOf(call))),
  );
}

/** Whether running a query again on the same rows must give the same result, and does nothing else. */
export function isRepeatable(catalog: Catalog, parts: readonly Statement[]): boolean {
  return (
    !callsAny(catalog, parts, 'random', 'user volatile', 'nextval', 'lock', 'try lock', 'setting') &&
    !parts.some(({ node }) => yieldsVaryingValue(catalog, node))
  );
}
