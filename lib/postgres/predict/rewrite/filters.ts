import type { A_Expr, Node } from 'libpg-query';
import { toValue } from '../../../plan/redact/values.js';
import type { Column, Table } from '../../catalog/table.js';
import type { RelationReference } from '../../syntax/references.js';
import { constantOf, namesOf, unwrap } from '../../syntax/tree.js';
import type { Parameter } from '../../wire/pipeline.js';
import type { Filter } from '../overlay.js';

const CANONICAL: Record<NonNullable<Column['equality']>, (text: string) => string | undefined> = {
  integer: (text) => (/^-?\d+$/.test(text) ? BigInt(text).toString() : undefined),
  uuid: (text) => (/^\w{8}(-\w{4}){3}-\w{12}$/.test(text) ? text.toLowerCase() : undefined),
  text: (text) => text,
};

/** The filters, such as `id = $1` or `id IN (1, 2)`, that a query's `WHERE` puts on every row of one table. */
export function filtersOf(
  { range, alias, query }: RelationReference,
  table: Table,
  values: readonly Parameter[],
): Filter[] {
  if (range.alias?.colnames) return [];
  const items = query.fromClause ?? query.usingClause ?? [];
  const isOnlyTable = query.relation
    ? items.length === 0
    : items.length === 1 && unwrap(items[0], 'RangeVar') === range;

  const positionOf = (node: Node | undefined): number => {
    const names = namesOf(unwrap(node, 'ColumnRef')?.fields);
    const isOfTable = names.length === 1 ? isOnlyTable : names.at(-2) === alias;
    return isOfTable
      ? table.columns.findIndex(({ name, equality }) => equality && name === names.at(-1))
      : -1;
  };

  const constantsIn = (kind: A_Expr['kind'], node: Node | undefined): unknown[] => {
    if (kind === 'AEXPR_IN') return unwrap(node, 'List')!.items!.map((item) => constantOf(item, values));
    const text = constantOf(node, values);
    if (kind === 'AEXPR_OP' || text === undefined) return [text];
    // Only the form that the driver writes is read: a bare element could carry white space or be NULL.
    return /^\{"[^"\\]*"\}$/.test(text.slice(0, 2) + text.slice(2).replaceAll('","', ''))
      ? [toValue({ kind: 'text', array: true, named: true }, text)].flat()
      : [undefined];
  };

  const equality = (kind: A_Expr['kind'], left: Node | undefined, right: Node | undefined): Filter[] => {
    const position = positionOf(left);
    const column = table.columns[position];
    if (!column) return [];
    const texts = constantsIn(kind, right).map((text) =>
      typeof text === 'string' ? CANONICAL[column.equality!](text) : undefined,
    );
    return texts.every((text) => text !== undefined) ? [{ column: position, values: texts }] : [];
  };

  const filtersIn = (node: Node | undefined): Filter[] => {
    const { boolop, args = [] } = unwrap(node, 'BoolExpr') ?? {};
    if (boolop === 'AND_EXPR') return args.flatMap(filtersIn);
    if (boolop === 'OR_EXPR') return inEveryBranch(args.map(filtersIn));
    const { kind, name, lexpr, rexpr } = unwrap(node, 'A_Expr') ?? {};
    if (namesOf(name).join() !== '=') return [];
    if (kind === 'AEXPR_OP') return [...equality(kind, lexpr, rexpr), ...equality(kind, rexpr, lexpr)];
    return kind === 'AEXPR_IN' || kind === 'AEXPR_OP_ANY' ? equality(kind, lexpr, rexpr) : [];
  };

  return filtersIn(query.whereClause);
}

function inEveryBranch(branches: readonly Filter[][]): Filter[] {
  return branches[0]!.flatMap(({ column }) => {
    const filters = branches.map((branch) => branch.find((filter) => filter.column === column));
    if (!filters.every((filter) => filter !== undefined)) return [];
    return [{ column, values: filters.flatMap(({ values }) => values) }];
  });
}
