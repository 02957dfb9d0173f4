import type { ColumnRef, FuncCall, Node, RangeVar, SelectStmt, WithClause } from 'libpg-query';
import { quote } from '../wire/sql.js';
import { unwrapAll } from './tree.js';

/** The clauses that a `SELECT`, `UPDATE` and `DELETE` have in common, and those of a `SELECT`. */
export type QueryNode = SelectStmt & Readonly<{ relation?: RangeVar; usingClause?: Node[] }>;

export interface RelationReference {
  readonly range: RangeVar;
  /** The quoted name, as written. */
  readonly name: string;
  readonly alias: string;
  /** The query whose `FROM` names the relation. */
  readonly query: QueryNode;
}

export interface References {
  /** The tables and views that are read. Names of CTEs and the table being written are not among them. */
  readonly relations: RelationReference[];
  readonly calls: FuncCall[];
  /** Columns written as `schema.table.column`. */
  readonly qualifiedColumns: ColumnRef[];
  /** It has a `FOR UPDATE` or `FOR SHARE` clause. */
  locksRows: boolean;
  /** The tables and views that are written inside `WITH`. */
  readonly writtenInWith: RelationReference[];
  /** It writes through a CTE or `SELECT INTO`. */
  hidesWrite: boolean;
  selectsInto: boolean;
}

export function referenceTo(range: RangeVar, query: QueryNode): RelationReference {
  const alias = range.alias?.aliasname ?? range.relname!;
  return { range, name: quote(range.schemaname, range.relname), alias, query };
}

export function findReferences(root: Node): References {
  const found: References = {
    relations: [],
    calls: [],
    qualifiedColumns: [],
    locksRows: false,
    writtenInWith: [],
    hidesWrite: false,
    selectsInto: false,
  };

  /** Returns the names of the CTEs that are in scope after a `WITH`. */
  const visitCtes = ({ ctes, recursive }: WithClause, outer: string[], query: QueryNode): string[] => {
    const definitions = unwrapAll(ctes, 'CommonTableExpr');
    const names = definitions.map(({ ctename }) => ctename!);
    definitions.forEach(({ ctequery }, at) => {
      const inner = Object.values(ctequery!)[0] as QueryNode;
      if (inner.relation) found.writtenInWith.push(referenceTo(inner.relation, inner));
      found.hidesWrite ||= inner.relation !== undefined;
      visit(ctequery, [...outer, ...(recursive ? names : names.slice(0, at))], query);
    });
    return [...outer, ...names];
  };

  const visit = (value: unknown, outer: string[], enclosing: QueryNode): void => {
    if (typeof value !== 'object' || value === null) return;
    if (Array.isArray(value)) return value.forEach((item) => visit(item, outer, enclosing));
    const query = 'fromClause' in value || 'relation' in value ? (value as QueryNode) : enclosing;
    const { withClause } = value as QueryNode;
    const ctes = withClause ? visitCtes(withClause, outer, query) : outer;

    for (const [key, child] of Object.entries(value)) {
      if (key === 'RangeVar') {
        const range = child as RangeVar;
        if (range.schemaname || !ctes.includes(range.relname!))
          found.relations.push(referenceTo(range, query));
      } else if (key === 'FuncCall') found.calls.push(child as FuncCall);
      else if (key === 'ColumnRef' && (child as ColumnRef).fields!.length > 2)
        found.qualifiedColumns.push(child as ColumnRef);
      else if (key === 'intoClause') found.hidesWrite = found.selectsInto = true;
      if (key === 'lockingClause') found.locksRows = true;
      else if (key !== 'withClause') visit(child, ctes, query);
    }
  };

  visit(root, [], {});
  return found;
}
