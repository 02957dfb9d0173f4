import type { InsertStmt, List, MergeStmt, Node, ResTarget } from 'libpg-query';
import { unsupported, type Blocker } from '../../plan/issue.js';
import type { Action } from '../../plan/plan.js';
import { mergeClausesOf } from './merge.js';
import { referenceTo, type QueryNode, type RelationReference } from './references.js';
import type { Statement } from './statement.js';
import type { Span, Tokens } from './tokens.js';
import { unwrap, unwrapAll } from './tree.js';

/** An expression, as a tree and as text. */
export interface Expression {
  readonly node: Node;
  readonly span: Span;
}

/** `column = value`. With `(a, b) = (SELECT ...)`, the columns share the subquery and each has its `output`. */
export interface Assignment extends Expression {
  readonly column: string;
  readonly output?: number;
  /** The keys in `column['a']['b'] = value`. */
  readonly keys?: readonly string[];
}

/** The parts of a write. An absent clause is an empty span. A `MERGE` has only `with` and `returning` here. */
export interface Clauses {
  readonly with: Span;
  /** The rows of `INSERT ... VALUES`, or the query of any other `INSERT`. */
  readonly source: Expression[][] | Expression;
  /** `set` and `where` are those of an `UPDATE`, or of `ON CONFLICT DO UPDATE`. */
  readonly set: readonly Assignment[];
  /** `FROM` of an `UPDATE`, or `USING` of a `DELETE`. */
  readonly from: Span;
  readonly where: Span;
  readonly returning: readonly Span[];
}

export type WriteNode = QueryNode & InsertStmt & MergeStmt;

export function writeNode({ node }: Statement): WriteNode {
  return Object.values(node)[0] as WriteNode;
}

/** Whether a statement is an `INSERT`, `UPDATE`, `DELETE` or `MERGE`, or a query with one inside its `WITH`. */
export function isWrite({ type, references }: Statement): boolean {
  if (type === 'SelectStmt') return references.writtenInWith.length > 0;
  return /^(Insert|Update|Delete|Merge)Stmt$/.test(type);
}

export function targetOf(statement: Statement): RelationReference {
  const node = writeNode(statement);
  return referenceTo(node.relation!, node);
}

/** Every table or view that a statement writes: its own, and then those inside its `WITH`. */
export function targetsOf(statement: Statement): RelationReference[] {
  const { writtenInWith } = statement.references;
  return writeNode(statement).relation ? [targetOf(statement), ...writtenInWith] : writtenInWith;
}

export function writtenNames(statement: Statement): string[] {
  return targetsOf(statement).map(({ name }) => name);
}

/** What a write may do to its table's rows. */
export function actionsOf(statement: Statement): Action[] {
  if (statement.type === 'MergeStmt') {
    const taken = mergeClausesOf(statement).branches.map(({ action }) => action);
    return (['insert', 'update', 'delete'] as const).filter((action) => taken.includes(action));
  }
  if (statement.type !== 'InsertStmt') return [statement.type === 'UpdateStmt' ? 'update' : 'delete'];
  return writeNode(statement).onConflictClause?.targetList ? ['insert', 'update'] : ['insert'];
}

/** The `SET` list of an `UPDATE` or an upsert, or those of a `MERGE`. */
export function setTargets(statement: Statement): ResTarget[] {
  const node = writeNode(statement);
  const merged = unwrapAll(node.mergeWhenClauses, 'MergeWhenClause').flatMap(({ commandType, targetList }) =>
    commandType === 'CMD_UPDATE' ? targetList! : [],
  );
  return unwrapAll(node.onConflictClause?.targetList ?? node.targetList ?? merged, 'ResTarget');
}

/** A test for whether an `INSERT` gives a column a value of its own in any row. */
export function insertedColumns(statement: Statement): (name: string, position: number) => boolean {
  const { cols, selectStmt } = writeNode(statement);
  const names = unwrapAll(cols, 'ResTarget').map(({ name }) => name);
  const rows = unwrapAll(unwrap(selectStmt, 'SelectStmt')?.valuesLists, 'List');
  return (name, position) => {
    const at = cols ? names.indexOf(name) : position;
    const isGiven = ({ items }: List): boolean => items![at] !== undefined && !('SetToDefault' in items![at]);
    return selectStmt !== undefined && at >= 0 && (rows.length === 0 || rows.some(isGiven));
  };
}

/** The keys in a target such as `options['a']['b']`. Any other part of a column, such as a position, is refused. */
export function keysOf({ indirection = [] }: ResTarget): string[] {
  return indirection.map((part) => {
    const { is_slice: isSlice, uidx } = unwrap(part, 'A_Indices') ?? {};
    const key = unwrap(uidx, 'A_Const')?.sval?.sval;
    if (isSlice || key === undefined || /^\s*[+-]?\d+$/.test(key)) throw partOfColumn();
    return key;
  });
}

export function partOfColumn(): Blocker {
  return unsupported('An assignment to part of a column', 'Assign the whole column.');
}

const clausesCache = new WeakMap<Statement, Clauses>();

export function clausesOf(statement: Statement): Clauses {
  if (!clausesCache.has(statement)) clausesCache.set(statement, findClauses(statement));
  return clausesCache.get(statement)!;
}

function findClauses(statement: Statement): Clauses {
  const { tokens, type } = statement;
  const node = writeNode(statement);
  const targets = setTargets(statement);
  const table = tokens.at(node.relation!.location);
  const [returned] = unwrapAll(node.returningClause?.exprs, 'ResTarget');
  const returning = returned ? tokens.at(returned.location) : tokens.all[1];
  const end = returned ? tokens.back(returning, 'returning') : returning;
  const isMerge = type === 'MergeStmt';
  const set = targets[0] && !isMerge ? tokens.back(tokens.at(targets[0].location) - 1, 'set') + 1 : undefined;
  const start = set ?? (type === 'InsertStmt' || isMerge ? end : table);
  const where = tokens.find([start, end], 'where');
  const from = tokens.find([start, where], type === 'DeleteStmt' ? 'using' : 'from');
  const conflict = node.onConflictClause ? tokens.at(node.onConflictClause.location) : end;

  return {
    with: [0, tokens.back(table - 1, type.slice(0, -'Stmt'.length).toLowerCase())],
    source: type === 'InsertStmt' ? insertSource(tokens, node, [tokens.afterName(table), conflict]) : [],
    set: set === undefined ? [] : assignments(tokens, targets, [set, from]),
    from: [Math.min(from + 1, where), where],
    where: [Math.min(where + 1, end), end],
    returning: tokens.split([returning, tokens.all[1]]),
  };
}

function insertSource(tokens: Tokens, node: WriteNode, [afterTable, end]: Span): Clauses['source'] {
  if (!node.selectStmt) return [[]];
  let start = afterTable + (node.relation!.alias ? 2 : 0);
  if (node.cols) start = tokens.after(start);
  if (node.override !== 'OVERRIDING_NOT_SET') start += 3;

  const { valuesLists, sortClause, limitCount, limitOffset } = unwrap(node.selectStmt, 'SelectStmt')!;
  if (!valuesLists || !tokens.is(start, 'values') || sortClause || limitCount || limitOffset) {
    return { node: node.selectStmt, span: [start, end] };
  }
  const rows = unwrapAll(valuesLists, 'List');
  return tokens.split([start + 1, end]).map(([open], at) => expressions(tokens, rows[at]!.items!, open));
}

function assignments(tokens: Tokens, targets: readonly ResTarget[], list: Span): Assignment[] {
  let next = 0;
  return tokens.split(list).flatMap(([start, end]): Assignment[] => {
    const span: Span = [tokens.find([start, end], '=') + 1, end];
    const multiple = unwrap(targets[next]!.val, 'MultiAssignRef');
    const group = targets.slice(next, (next += multiple?.ncolumns ?? 1));
    if (!multiple) return [{ column: group[0]!.name!, node: group[0]!.val!, span, keys: keysOf(group[0]!) }];
    if (group.some(({ indirection }) => indirection)) throw partOfColumn();

    const row = unwrap(multiple.source, 'RowExpr');
    if (!row)
      return group.map(({ name }, output) => ({ column: name!, node: multiple.source!, span, output }));
    const open = tokens.at(row.location) + (row.row_format === 'COERCE_EXPLICIT_CALL' ? 1 : 0);
    return expressions(tokens, row.args!, open).map((value, at) => ({ column: group[at]!.name!, ...value }));
  });
}

function expressions(tokens: Tokens, nodes: readonly Node[], open: number): Expression[] {
  return tokens.split(tokens.inside(open)).map((span, at) => ({ node: nodes[at]!, span }));
}
