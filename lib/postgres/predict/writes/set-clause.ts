import { groupBy } from '../../../plan/multimap.js';
import { positionsWhere, type Row } from '../../../plan/table.js';
import type { Description } from '../../catalog/describe.js';
import { affectedBy, type Column, type Table } from '../../catalog/table.js';
import { yieldsVaryingValue } from '../../catalog/volatility.js';
import type { Assignment } from '../../syntax/clauses.js';
import { columnNames } from '../../syntax/tree.js';
import { parseRows } from '../../wire/sql.js';
import type { Prediction } from '../prediction.js';
import type { Rewriter } from '../rewrite/rewriter.js';
import {
  castForColumn,
  checkDefaults,
  defaultOf,
  defaultVaries,
  givenColumns,
  selectNewRows,
  withKeySet,
} from './new-row.js';
import type { WriteStatement } from './write.js';

/** Expressions to select with the old row in scope, and how to build the new row from a result, starting at `start`. */
interface Evaluation {
  readonly outputs: readonly string[];
  readonly read: (before: Row, result: Row, start: number) => { after: Row; returned?: string };
}

/** The `SET` of an `UPDATE`, or of `ON CONFLICT DO UPDATE`. */
export class SetClause {
  readonly updated: readonly number[];
  readonly sources: ReadonlyMap<number, readonly number[]>;
  readonly defaulted: readonly Column[];
  readonly #table: Table;
  readonly #alias: string;
  readonly #oldValues: readonly string[];
  /** By the name of the table's column. There are several only where each sets one key of a document. */
  readonly #assignments: ReadonlyMap<string, readonly Assignment[]>;
  readonly #needsOnlyAssignedValues: boolean;
  unknown: readonly number[] = [];

  constructor(write: WriteStatement) {
    const { table, view, clauses, target } = write;
    const { set } = clauses;
    this.#table = table;
    this.#alias = target.alias;
    this.#oldValues = write.targetColumns;
    this.#assignments = groupBy(set, ({ column }) => write.columnNamed(column).name);
    this.updated = write.updated;
    const sourcesOf = (at: number): number[] =>
      this.assignmentsTo(table.columns[at]!).flatMap(({ node, keys }) => [
        ...write.positionsNamed(columnNames(node)),
        ...(keys?.length ? [at] : []),
      ]);
    this.sources = new Map(this.updated.map((at) => [at, sourcesOf(at)]));
    this.defaulted = set
      .filter(({ node }) => 'SetToDefault' in node)
      .map(({ column }) => {
        // Through a view, `DEFAULT` is the view's own default or null, and never the table's.
        const shown = view?.columns.find(({ name }) => name === column);
        return { ...write.columnNamed(column), ...(shown && { default: shown.default, serial: false }) };
      });
    this.#needsOnlyAssignedValues =
      set.every(({ output }) => output === undefined) &&
      affectedBy(table, this.updated).every((at) => !table.columns[at]!.generated);
  }

  assignmentsTo({ name }: Column): readonly Assignment[] {
    return this.#assignments.get(name) ?? [];
  }

  /** The column with the default that it is set to, if it is. */
  defaultFor(column: Column): Column | undefined {
    return this.defaulted.find(({ name }) => name === column.name);
  }

  /** Where a declared trigger may have changed the old rows unseen, what is computed from them is unknown too. */
  unknownIn({ declaredChanges }: Prediction): readonly number[] {
    if (!declaredChanges.mayWrite(this.#table)) return this.unknown;
    return [...this.unknown, ...this.updated.filter((at) => this.sources.get(at)?.length)];
  }

  evaluate(rewriter: Rewriter, returning?: string): Evaluation {
    return this.#needsOnlyAssignedValues && !returning
      ? this.#assignedValues(rewriter)
      : this.#wholeRow(rewriter, returning);
  }

  #assignedValues(rewriter: Rewriter): Evaluation {
    const { updated } = this;
    return {
      outputs: updated.map((at) => this.#valueOf(rewriter, this.#table.columns[at]!)),
      read: (before, result, start) => {
        const after = before.slice();
        for (let place = 0; place < updated.length; place++)
          after[updated[place]!] = result[start + place] ?? null;
        return { after };
      },
    };
  }

  /** For when something needs the new row as a whole: a generated column, or `RETURNING`. */
  #wholeRow(rewriter: Rewriter, returning: string | undefined): Evaluation {
    const [table, alias, set] = [this.#table, this.#alias, [...this.#assignments.values()].flat()];
    const subqueries = set
      .filter(({ output }) => output === 0)
      .map(({ span }) => {
        const outputs = set.filter((assignment) => assignment.span === span).map(outputName);
        return `LEFT JOIN ${rewriter.render(span)} AS "#${span[0]}"(${outputs.join(', ')}) ON true`;
      });
    const values = givenColumns(table).map((column) => this.#valueOf(rewriter, column));
    // Mentioning the old row makes the server evaluate this for each row, even when every column is assigned.
    const given = `SELECT ${values.join(', ')}
      FROM (SELECT ${this.#oldValues[0]} AS "#old" OFFSET 0) AS "#row" ${subqueries.join(' ')}`;
    return {
      outputs: [`(SELECT "#new"::text FROM (${selectNewRows(table, given, alias, returning)}) AS "#new")`],
      read: (_before, result, start) => {
        const row = parseRows(result[start]!)[0]!;
        return returning ? { after: row.slice(0, -1), returned: row.at(-1)! } : { after: row };
      },
    };
  }

  #valueOf(rewriter: Rewriter, column: Column): string {
    const [assignments, defaulted] = [this.assignmentsTo(column), this.defaultFor(column)];
    let value = this.#oldValues[this.#table.columns.findIndex(({ name }) => name === column.name)]!;
    if (assignments.length === 0) return value;
    if (defaulted) return castForColumn(column, defaultOf(rewriter.query, defaulted));
    for (const assignment of assignments) {
      const given =
        assignment.output === undefined ? rewriter.render(assignment.span) : outputName(assignment);
      value = withKeySet(column, value, assignment.keys ?? [], given);
    }
    return castForColumn(column, value);
  }
}

/** Keyed by description, which is replaced whenever something that the statement names changes. */
const cache = new WeakMap<Description, SetClause>();

export async function setClauseOf(write: WriteStatement): Promise<SetClause> {
  const { prediction, table, description } = write;
  const cached = cache.get(description);
  const clause = cached ?? new SetClause(write);
  await checkDefaults(prediction, clause.defaulted);
  if (cached) return cached;

  clause.unknown = positionsWhere(table, (column) => {
    const defaulted = clause.defaultFor(column);
    if (defaulted) return defaultVaries(prediction, defaulted);
    return yieldsVaryingValue(
      prediction.catalog,
      clause.assignmentsTo(column).map(({ node }) => node),
    );
  });
  cache.set(description, clause);
  return clause;
}

function outputName({ span, output }: Assignment): string {
  return `"#${span[0]}.${output}"`;
}
