import type { FuncCall } from 'libpg-query';
import type { Statement } from '../syntax/statement.js';
import { collect } from '../syntax/tree.js';
import type { Catalog } from './catalog.js';
import type { Behaviour } from './functions.js';

/** Parts of a query that filter or sort rows, and contribute no value to the result. */
const CONDITIONS = new Set(['whereClause', 'havingClause', 'quals', 'sortClause', 'agg_filter', 'expr']);

const VARYING: readonly Behaviour[] = ['clock', 'random', 'user volatile'];

/** The calls that make an expression's value depend on the time or on chance, by their location in the text. */
export function varyingCalls(catalog: Catalog, tree: unknown): Map<number, Behaviour> {
  const keywords = collect(tree, 'SQLValueFunction', CONDITIONS).filter(({ op }) => /TIME|DATE/.test(op!));
  const varying = new Map<number, Behaviour>(keywords.map(({ location = 0 }) => [location, 'clock']));
  for (const call of collect(tree, 'FuncCall', CONDITIONS)) {
    const behaviour = catalog.behaviourOf(call);
    if (VARYING.includes(behaviour)) varying.set(call.location ?? 0, behaviour);
  }
  return varying;
}

/** Whether an expression's value differs from run to run. */
export function yieldsVaryingValue(catalog: Catalog, tree: unknown): boolean {
  return varyingCalls(catalog, tree).size > 0;
}

/** The same, but only by a built-in function: what the app's own functions give is left to the caller to judge. */
export function usesClockOrChance(catalog: Catalog, tree: unknown): boolean {
  return [...varyingCalls(catalog, tree).values()].some((behaviour) => behaviour !== 'user volatile');
}

/** Whether a statement reads any table, other than the one that it writes. */
export function readsRows(catalog: Catalog, parts: readonly Statement[]): boolean {
  const namesRelations = parts.some(({ references }) => references.relations.length > 0);
  return namesRelations || callsAny(catalog, parts, 'user stable');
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

/** Whether a call is to a function that may write or notify, whose body a preview therefore follows. */
export function isWritingCall(catalog: Catalog, call: FuncCall): boolean {
  return catalog.behaviourOf(call) === 'user volatile' && catalog.routine(call)!.isFollowed;
}

export function callsWriter(catalog: Catalog, parts: readonly Statement[]): boolean {
  return parts.some(({ references }) => references.calls.some((call) => isWritingCall(catalog, call)));
}
