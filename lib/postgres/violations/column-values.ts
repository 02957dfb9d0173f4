import type { Node } from 'libpg-query';
import { entryOf } from '../../plan/multimap.js';
import type { Catalog } from '../catalog/catalog.js';
import type { Column, Table } from '../catalog/table.js';
import type { CheckedStatement } from '../session/run.js';
import { setTargets, targetOf, writeNode } from '../syntax/clauses.js';
import { collect, constantOf, namesOf, unwrap, unwrapAll } from '../syntax/tree.js';

/** The literals and parameters that a statement stores in one column, or uses beside it in an expression. */
export interface ColumnValues {
  readonly table: Table;
  readonly column: Column;
  readonly stored: string[];
  readonly operands: string[];
  /** The operands of `ANY` and `ALL`, which are arrays of the column's type. */
  readonly arrays: string[];
  /** The statement also stores a value in it that only the server can work out. */
  computed: boolean;
}

/** Pairs a statement's values with the columns that they are meant for, as far as its text shows. */
export function columnValuesOf(catalog: Catalog, { statement, values }: CheckedStatement): ColumnValues[] {
  const target = statement.type === 'SelectStmt' ? undefined : targetOf(statement);
  const relations = [...(target ? [target] : []), ...statement.references.relations];
  const found = new Map<Column, ColumnValues>();

  /** The entry for `name` or `alias.name`. An unqualified name is looked for in the written table first. */
  const entryFor = ([name, alias]: readonly (string | undefined)[]): ColumnValues | undefined => {
    for (const relation of relations) {
      const table = (alias ?? relation.alias) === relation.alias && catalog.relation(relation.name)?.table;
      const column = table && table.columns.find((candidate) => candidate.name === name);
      if (!table || !column) continue;
      const blank = { table, column, stored: [], operands: [], arrays: [], computed: false };
      return entryOf(found, column, () => blank);
    }
    return undefined;
  };
  const textOf = (node: Node | undefined): string | undefined =>
    constantOf(unwrap(node, 'TypeCast')?.arg ?? node, values);
  const store = (entry: ColumnValues | undefined, node: Node | undefined): void => {
    if (!entry || !node) return;
    const text = textOf(node);
    if (text !== undefined) entry.stored.push(text);
    else entry.computed ||= !('SetToDefault' in node || 'ParamRef' in node || 'A_Const' in node);
  };

  if (statement.type === 'InsertStmt') {
    const { cols, selectStmt } = writeNode(statement);
    const named = cols ? unwrapAll(cols, 'ResTarget') : catalog.relation(target!.name)?.table?.columns;
    const entries = named?.map(({ name }) => entryFor([name])) ?? [];
    const { valuesLists, targetList } = unwrap(selectStmt, 'SelectStmt') ?? {};
    const rows = valuesLists
      ? unwrapAll(valuesLists, 'List').map(({ items }) => items!)
      : [unwrapAll(targetList, 'ResTarget').map(({ val }) => val)];
    for (const row of rows) row.forEach((node, at) => store(entries[at], node));
  }
  if (target) for (const { name, val } of setTargets(statement)) store(entryFor([name]), val);

  for (const { kind, lexpr, rexpr } of collect(statement.node, 'A_Expr')) {
    const [side, other] = unwrap(lexpr, 'ColumnRef') ? [lexpr, rexpr] : [rexpr, lexpr];
    const entry = entryFor(namesOf(unwrap(side, 'ColumnRef')?.fields).toReversed());
    const list = kind === 'AEXPR_OP_ANY' || kind === 'AEXPR_OP_ALL' ? entry?.arrays : entry?.operands;
    for (const text of (unwrap(other, 'List')?.items ?? [other]).map(textOf))
      if (text !== undefined) list?.push(text);
  }
  return [...found.values()];
}
