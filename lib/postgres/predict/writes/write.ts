import type { Node } from 'libpg-query';
import { unsupported } from '../../../plan/issue.js';
import { limitExceeded } from '../../../plan/limits.js';
import { pick, type Row } from '../../../plan/table.js';
import type { Description } from '../../catalog/describe.js';
import type { Table } from '../../catalog/table.js';
import type { CheckedStatement } from '../../session/run.js';
import { clausesOf, targetOf, writeNode, type Clauses, type WriteNode } from '../../syntax/clauses.js';
import type { RelationReference } from '../../syntax/references.js';
import { columnNames, namesOf, unwrap, unwrapAll } from '../../syntax/tree.js';
import type { Result } from '../../wire/pipeline.js';
import { parseRows, quote } from '../../wire/sql.js';
import type { PredictedBatch, Prediction } from '../prediction.js';
import { Rewriter, rewriterFor } from '../rewrite/rewriter.js';
import { SelectBuilder } from '../rewrite/select-builder.js';

const NOTHING: Row = [];
const SYSTEM_COLUMNS = ['ctid', 'xmin', 'xmax', 'cmin', 'cmax', 'tableoid'];

/** What a statement itself would do, before constraints and cascades. */
export interface DirectChanges {
  readonly batch: PredictedBatch;
  readonly returned: readonly Row[];
}

/** The app's `INSERT`, `UPDATE` or `DELETE`, with the parts from which the predictor builds its `SELECT`s. */
export class WriteStatement {
  readonly node: WriteNode;
  readonly target: RelationReference;
  /** The statement sees the run's changes up to here, and so not those of its own triggers. */
  readonly snapshot: number;
  readonly #returnedColumns: readonly number[] | undefined;

  constructor(
    readonly prediction: Prediction,
    readonly table: Table,
    readonly call: CheckedStatement,
    readonly description: Description,
  ) {
    this.snapshot = prediction.overlay.now;
    this.node = writeNode(call.statement);
    this.target = targetOf(call.statement);
    this.#returnedColumns = returnedColumns(this.node, this.target.alias, table);
  }

  /** Found on first use, because splitting a long statement is slow and a plain bulk insert never needs it. */
  get clauses(): Clauses {
    return clausesOf(this.call.statement);
  }

  /** `RETURNING`, if there is one, lists only the table's own columns, so there is nothing in it to evaluate. */
  get returnsColumns(): boolean {
    return this.#returnedColumns !== undefined;
  }

  /** Starts a query. One made `withoutParameters` must render no part of the statement. */
  rewriter({ withoutParameters } = { withoutParameters: false }): Rewriter {
    if (withoutParameters) return new Rewriter(new SelectBuilder(this.prediction), this.call.statement);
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
    const joined = this.node.fromClause ?? this.node.usingClause ?? [];
    const aliases = [this.target.alias, ...joined.flatMap(aliasesOf)];
    return returning
      .map((span) => rewriter.render(span))
      .map((item) => (item.trim() === '*' ? aliases.map((alias) => `${quote(alias)}.*`).join(', ') : item))
      .join(', ');
  }

  /** What `RETURNING` gives for a row: parsed from `text` if the server evaluated it, or else picked from the row. */
  returned(row: Row, text: string | undefined): Row {
    if (!text) return this.#returnedColumns!.length > 0 ? pick(row, this.#returnedColumns!) : NOTHING;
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

function aliasesOf(item: Node | undefined): string[] {
  const { alias, relname } = Object.values(item!)[0] as { alias?: { aliasname?: string }; relname?: string };
  const join = unwrap(item, 'JoinExpr');
  if (join && !alias) return [...aliasesOf(join.larg), ...aliasesOf(join.rarg)];
  const [call] = unwrap(unwrap(item, 'RangeFunction')?.functions?.[0], 'List')?.items ?? [];
  return [alias?.aliasname ?? relname ?? namesOf(unwrap(call, 'FuncCall')?.funcname).at(-1) ?? ''];
}
