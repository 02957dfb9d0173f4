import type { Catalog } from './catalog/catalog.js';
import type { Behaviour } from './catalog/functions.js';
import type { Statement } from './syntax/statement.js';
import { collect } from './syntax/tree.js';

/** Parts of a query that choose among values and yield none. */
const CONDITIONS = new Set(['whereClause', 'havingClause', 'quals', 'sortClause', 'agg_filter', 'expr']);

const VARYING: readonly Behaviour[] = ['clock', 'random', 'user volatile'];

/** Whether an expression's value comes from the clock or from chance, and so differs from run to run. */
export function yieldsVaryingValue(catalog: Catalog, tree: unknown): boolean {
  return (
    collect(tree, 'SQLValueFunction', CONDITIONS).some(({ op }) => /TIME|DATE/.test(op!)) ||
    collect(tree, 'FuncCall', CONDITIONS).some((call) => VARYING.includes(catalog.behaviourOf(call)))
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
