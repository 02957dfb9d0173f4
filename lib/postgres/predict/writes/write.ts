import type { Node } from 'libpg-query';
import { unsupported } from '../../../plan/issue.js';
import { limitExceeded } from '../../../plan/limits.js';
import { pick, type Row } from '../../../plan/table.js';
import type { Description } from '../../catalog/describe.js';
import { columnList, type Column, type Table } from '../../catalog/table.js';
import { positionsIn, type UpdatableView } from '../../catalog/updatable-view.js';
import type { CheckedStatement } from '../../session/run.js';
import {
  clausesOf,
  setTargets,
  targetOf,
  writeNode,
  type Clauses,
  type WriteNode,
} from '../../syntax/clauses.js';
import type { RelationReference } from '../../syntax/references.js';
import { collect, columnNames, namesOf, unwrap, unwrapAll } from '../../syntax/tree.js';
import type { Result } from '../../wire/pipeline.js';
import { parseRows, quote } from '../../wire/sql.js';
import type { PredictedBatch, Prediction } from '../prediction.js';
import { numbered, restoredRow, Rewriter, rewriterFor } from '../rewrite/rewriter.js';
import { ID, SelectBuilder } from '../rewrite/select-builder.js';
import { shownRow } from './through-view.js';

const NOTHING: Row = [];
const SYSTEM_COLUMNS = ['ctid', 'xmin', 'xmax', 'cmin', 'cmax', 'tableoid'];

type Version = Readonly<{ kind: 'old' | 'new'; alias: string }>;

/** What a statement itself would do, before constraints and cascades. */
export interface DirectChanges {
  readonly batch: PredictedBatch;
  readonly returned: readonly Row[];
}

/** A write, with the parts from which the predictor builds its `SELECT`s. Through a view, `table` is the one behind it. */
export class WriteStatement {
  readonly node: WriteNode;
  readonly target: RelationReference;
  /** The statement sees the run's changes up to here, and so not those of its own triggers. */
  readonly snapshot: number;
  /** The names under which `RETURNING` uses the `old` and the `new` row. */
  readonly versions: readonly Version[];
  readonly #returnedColumns: readonly number[] | undefined;

  constructor(
    readonly prediction: Prediction,
    readonly table: Table,
    readonly call: CheckedStatement,
    readonly description: Description,
    readonly view?: UpdatableView,
  ) {
    this.snapshot = call.within?.snapshot ?? prediction.overlay.now;
    this.node = writeNode(call.statement);
    this.target = targetOf(call.statement);
    this.versions = versionsIn(this.node, [this.target.alias, ...this.joinedAliases]);
    this.#returnedColumns =
      view && this.node.returningClause ? undefined : returnedColumns(this.node, this.target.alias, table);
  }

  /** Found on first use, because splitting a long statement is slow and a plain bulk insert never needs it. */
  get clauses(): Clauses {
    return clausesOf(this.call.statement);
  }

  /** The positions of the columns in `SET`. */
  get updated(): number[] {
    return this.positionsNamed(setTargets(this.call.statement).map(({ name }) => name!));
  }

  /** The aliases in `FROM` or `USING`. */
  get joinedAliases(): string[] {
    const { fromClause, usingClause, sourceRelation } = this.node;
    return (fromClause ?? usingClause ?? (sourceRelation ? [sourceRelation] : [])).flatMap(aliasesOf);
  }

  /** The positions in the table of the columns that the statement knows by these names. */
  positionsNamed(names: Iterable<string>): number[] {
    return positionsIn(this.view ?? this.table, names);
  }

  columnNamed(name: string): Column {
    return this.table.columns[this.positionsNamed([name])[0]!]!;
  }

  /** The rows that the statement can change, as items of `FROM`, with SQL for the id of each. */
  targetRows(rewriter: Rewriter): { from: string; id: string } {
    const { table, target, view } = this;
    if (!view) return rewriter.target(target, table);
    let bottom = view;
    while (bottom.inner) bottom = bottom.inner;
    const { from, id } = rewriter.target({ ...bottom.source, alias: '#table', query: {} }, table);
    const rows = numbered(table, `(SELECT ${id}, ${columnList(table, '#table')} FROM ${from})`, '#target');
    const shown = shownRow(rewriter, view, restoredRow(table, '#target'), () => true);
    return { from: `${rows} CROSS JOIN LATERAL ${shown} AS ${quote(target.alias)}`, id: `"#target".${ID}` };
  }

  /** SQL for each column of the table, in the current one of `targetRows`. */
  get targetColumns(): string[] {
    const { table, target, view } = this;
    return table.columns.map(({ name }, at) => (view ? `"#target"."#${at}"` : quote(target.alias, name)));
  }

  /** A subquery of the current row of a `numbered` item, with the columns that the statement knows. */
  rowOf(rewriter: Rewriter, inner: string): string {
    const row = restoredRow(this.table, inner);
    return this.view ? shownRow(rewriter, this.view, row, () => false) : row;
  }

  /** Whether the query that finds the statement's rows evaluates `RETURNING` too. */
  get returnsAtOnce(): boolean {
    return !this.returnsColumns && !this.node.onConflictClause && !this.view && this.versions.length === 0;
  }

  /** `RETURNING`, if there is one, lists only the table's own columns, so there is nothing in it to evaluate. */
  get returnsColumns(): boolean {
    return this.#returnedColumns !== undefined;
  }

  /** Starts a query. One made `withoutParameters` must render no part of the statement. */
  rewriter({ withoutParameters } = { withoutParameters: false }): Rewriter {
    if (withoutParameters)
      return new Rewriter(new SelectBuilder(this.prediction, [], [], this.snapshot), this.call.statement);
    return rewriterFor(this.prediction, this.call, this.description, { snapshot: this.snapshot });
  }

  /** Runs a query under the statement's `WITH`. It stops as soon as there are too many rows. */
  async select(rewriter: Rewriter, text: string): Promise<Result> {
    const { limits } = this.prediction.budget;
    const ctes = this.node.withClause ? rewriter.render(this.clauses.with) : '';
    const result = await rewriter.query.run(`${ctes} ${text} LIMIT ${limits.rows + 1}`);
    if (result.rows.length > limits.rows) throw limitExceeded(limits, 'rows');
    return result;
  }

  /** The `RETURNING` list, if any, with `*` spelled out. System columns are refused unless they are `provided`. */
  returning(rewriter: Rewriter, ...provided: string[]): string | undefined {
    const { returning } = this.clauses;
    if (returning.length === 0) return undefined;
    const mentioned = columnNames(this.node.returningClause);
    const system = SYSTEM_COLUMNS.find((name) => mentioned.has(name) && !provided.includes(name));
    if (system) throw unsupported(`RETURNING ${system}`);
    const { target, joinedAliases, node } = this;
    const aliases = node.sourceRelation ? [...joinedAliases, target.alias] : [target.alias, ...joinedAliases];
    return returning
      .map((span) => rewriter.render(span))
      .map((item) => (item.trim() === '*' ? aliases.map((alias) => `${quote(alias)}.*`).join(', ') : item))
      .join(', ');
  }

  /** What `RETURNING` gives for a row: parsed from `text` if the server evaluated it, or else picked from the row. */
  returned(row: Row, text: string | undefined): Row {
    if (!text) return this.#returnedColumns?.length ? pick(row, this.#returnedColumns) : NOTHING;
    const [returned] = parseRows(text);
    if (returned!.length === this.description.fields.length) return returned!;
    throw unsupported('This RETURNING list', 'Name its columns.');
  }
}

/** The positions of the columns in `RETURNING`. Undefined if it has anything but the table's own columns. */
function returnedColumns(node: WriteNode, alias: string, table: Table): number[] | undefined {
  const { returningClause, fromClause, usingClause } = node;
  const positions = unwrapAll(returningClause?.exprs, 'ResTarget').flatMap(({ val }) => {
    const [name, qualifier = alias] = namesOf(unwrap(val, 'ColumnRef')?.fields).toReversed();
    if (qualifier !== alias || fromClause || usingClause) return -1;
    if (name === '*') return [...table.columns.keys()];
    return table.columns.findIndex((column) => column.name === name);
  });
  return positions.includes(-1) ? undefined : positions;
}

/** `old` and `new` may be renamed, and give way to a table of the same name. */
function versionsIn({ returningClause }: WriteNode, tables: readonly string[]): Version[] {
  const options = unwrapAll(returningClause?.options, 'ReturningOption');
  const used = collect(returningClause, 'ColumnRef').map(({ fields }) => namesOf(fields)[0]);
  const taken = [...tables, ...options.map(({ value }) => value)];
  return (['old', 'new'] as const).flatMap((kind) => {
    const renamed = options.find(({ option }) => option === `RETURNING_OPTION_${kind.toUpperCase()}`)?.value;
    const alias = renamed ?? kind;
    return used.includes(alias) && (renamed || !taken.includes(kind)) ? { kind, alias } : [];
  });
}

function aliasesOf(item: Node | undefined): string[] {
  const { alias, relname } = Object.values(item!)[0] as { alias?: { aliasname?: string }; relname?: string };
  const join = unwrap(item, 'JoinExpr');
  if (join && !alias) return [...aliasesOf(join.larg), ...aliasesOf(join.rarg)];
  const [call] = unwrap(unwrap(item, 'RangeFunction')?.functions?.[0], 'List')?.items ?? [];
  return [alias?.aliasname ?? relname ?? namesOf(unwrap(call, 'FuncCall')?.funcname).at(-1) ?? ''];
}
