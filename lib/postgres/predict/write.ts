import type { Node } from 'libpg-query';
import { limitExceeded } from '../../plan/limits.js';
import type { Row } from '../../plan/table.js';
import type { Description } from '../catalog/describe.js';
import { inUtc, type Table } from '../catalog/table.js';
import { unsupported } from '../errors.js';
import type { Result } from '../pipeline.js';
import type { Call } from '../run.js';
import { parseRows, quote } from '../sql.js';
import { clausesOf, targetOf, writeNode, type Clauses, type WriteNode } from '../syntax/clauses.js';
import type { RelationReference } from '../syntax/references.js';
import { columnNames, namesOf, unwrap } from '../syntax/tree.js';
import type { PredictedBatch, Prediction } from './prediction.js';
import { Query } from './query.js';
import { Rewriter } from './rewriter.js';

const SYSTEM_COLUMNS = ['ctid', 'xmin', 'xmax', 'cmin', 'cmax', 'tableoid'];

/** What a statement itself would do, before constraints and cascades. */
export interface Outcome {
  readonly batch: PredictedBatch;
  readonly returned: readonly Row[];
}

/** The app's `INSERT`, `UPDATE` or `DELETE`, taken apart to be asked as `SELECT`s. */
export class WriteStatement {
  readonly node: WriteNode;
  readonly clauses: Clauses;
  readonly target: RelationReference;

  constructor(
    readonly prediction: Prediction,
    readonly table: Table,
    readonly call: Call,
    readonly description: Description,
  ) {
    this.node = writeNode(call.statement);
    this.clauses = clausesOf(call.statement);
    this.target = targetOf(call.statement);
  }

  /** Starts a query that may use any part of the statement. */
  rewriter(): Rewriter {
    const { statement, values } = this.call;
    return new Rewriter(
      new Query(this.prediction, values, this.description.parameterTypes),
      statement,
      values,
    );
  }

  /** Runs a query under the statement's `WITH`. It stops as soon as there are too many rows. */
  async select(rewriter: Rewriter, text: string): Promise<Result> {
    const { limits } = this.prediction.budget;
    const result = await rewriter.query.run(
      `${rewriter.render(this.clauses.with)} ${text} LIMIT ${limits.rows + 1}`,
    );
    if (result.rows.length > limits.rows) throw limitExceeded(limits, 'rows');
    return result;
  }

  /** The `RETURNING` list, if there is one, with a bare star spelled out. */
  returning(rewriter: Rewriter, ...provided: string[]): string | undefined {
    const { returning } = this.clauses;
    if (returning.length === 0) return undefined;
    const mentioned = columnNames(this.node.returningClause);
    const system = SYSTEM_COLUMNS.find((name) => mentioned.has(name) && !provided.includes(name));
    if (system) throw unsupported(`RETURNING ${system}`);
    const aliases = [
      this.target.alias,
      ...(this.node.fromClause ?? this.node.usingClause ?? []).flatMap(aliasesOf),
    ];
    return returning
      .map((span) => rewriter.render(span))
      .map((item) => (item.trim() === '*' ? aliases.map((alias) => `${quote(alias)}.*`).join(', ') : item))
      .join(', ');
  }

  /** Reads a row of the table, and after it the row that `RETURNING` gives. */
  read(text: string): { row: Row; returned: Row } {
    const [row, returned] = parseRows(text);
    return { row: inUtc(this.table, row!), returned: this.returned(returned) };
  }

  returned(row: Row = []): Row {
    if (row.length === 0 || row.length === this.description.fields.length) return row;
    throw unsupported('This RETURNING list', 'Name its columns.');
  }
}

function aliasesOf(item: Node | undefined): string[] {
  const { alias, relname } = Object.values(item!)[0] as { alias?: { aliasname?: string }; relname?: string };
  const join = unwrap(item, 'JoinExpr');
  if (join && !alias) return [...aliasesOf(join.larg), ...aliasesOf(join.rarg)];
  const [call] = unwrap(unwrap(item, 'RangeFunction')?.functions?.[0], 'List')?.items ?? [];
  return [alias?.aliasname ?? relname ?? namesOf(unwrap(call, 'FuncCall')?.funcname).at(-1) ?? ''];
}
