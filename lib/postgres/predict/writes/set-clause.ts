import { positionsWhere, type Row } from '../../../plan/table.js';
import type { Description } from '../../catalog/describe.js';
import { affectedBy, positionsNamed, type Column, type Table } from '../../catalog/table.js';
import { yieldsVaryingValue } from '../../catalog/volatility.js';
import type { Assignment } from '../../syntax/clauses.js';
import { columnNames } from '../../syntax/tree.js';
import { parseRows, quote } from '../../wire/sql.js';
import type { Rewriter } from '../rewrite/rewriter.js';
import { assign, checkDefaults, defaultOf, defaultVaries, givenColumns, newRows } from './new-row.js';
import type { WriteStatement } from './write.js';

/** Outputs to select where the old row is in scope, and how to read them, starting at a place in the result. */
export interface Evaluation {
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
  readonly #assignments: ReadonlyMap<string, Assignment>;
  readonly #isFlat: boolean;
  unknown: readonly number[] = [];

  constructor({ table, clauses: { set }, target }: WriteStatement) {
    this.#table = table;
    this.#alias = target.alias;
    this.#assignments = new Map(set.map((assignment) => [assignment.column, assignment]));
    this.updated = positionsNamed(table, this.#assignments.keys());
    this.sources = new Map(
      this.updated.map((at) => [
        at,
        positionsNamed(table, columnNames(this.#assignments.get(table.columns[at]!.name)!.node)),
      ]),
    );
    this.defaulted = table.columns.filter(
      ({ name }) => 'SetToDefault' in (this.#assignments.get(name)?.node ?? {}),
    );
    this.#isFlat =
      set.every(({ output }) => output === undefined) &&
      affectedBy(table, this.updated).every((at) => !table.columns[at]!.generated);
  }

  evaluate(rewriter: Rewriter, returning?: string): Evaluation {
    return this.#isFlat && !returning ? this.#assignedValues(rewriter) : this.#wholeRow(rewriter, returning);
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
    const [table, alias, set] = [this.#table, this.#alias, [...this.#assignments.values()]];
    const subqueries = set
      .filter(({ output }) => output === 0)
      .map(({ span }) => {
        const outputs = set.filter((assignment) => assignment.span === span).map(outputName);
        return `LEFT JOIN ${rewriter.render(span)} AS "#${span[0]}"(${outputs.join(', ')}) ON true`;
      });
    // Mentioning the old row makes the server evaluate this for each row, even when every column is assigned.
    const given = `SELECT ${givenColumns(table)
      .map((column) => this.#valueOf(rewriter, column))
      .join(', ')}
      FROM (SELECT ${quote(alias, table.columns[0]!.name)} AS "#old" OFFSET 0) AS "#row" ${subqueries.join(' ')}`;
    return {
      outputs: [`(SELECT "#new"::text FROM (${newRows(table, given, alias, returning)}) AS "#new")`],
      read: (_before, result, start) => {
        const row = parseRows(result[start]!)[0]!;
        return returning ? { after: row.slice(0, -1), returned: row.at(-1)! } : { after: row };
      },
    };
  }

  #valueOf(rewriter: Rewriter, column: Column): string {
    const assignment = this.#assignments.get(column.name);
    if (!assignment) return quote(this.#alias, column.name);
    if (this.defaulted.includes(column)) return assign(column, defaultOf(rewriter.query, column));
    return assign(
      column,
      assignment.output === undefined ? rewriter.render(assignment.span) : outputName(assignment),
    );
  }
}

/** A description lasts as long as nothing that its statement names has changed, and so does this. */
const known = new WeakMap<Description, SetClause>();

export async function setClauseOf(write: WriteStatement): Promise<SetClause> {
  const { prediction, table, clauses, description } = write;
  const earlier = known.get(description);
  const clause = earlier ?? new SetClause(write);
  await checkDefaults(prediction, clause.defaulted);
  if (earlier) return earlier;

  clause.unknown = positionsWhere(table, (column) =>
    clause.defaulted.includes(column)
      ? defaultVaries(prediction, column)
      : yieldsVaryingValue(
          prediction.catalog,
          clauses.set.find((assignment) => assignment.column === column.name)?.node,
        ),
  );
  known.set(description, clause);
  return clause;
}

function outputName({ span, output }: Assignment): string {
  return `"#${span[0]}.${output}"`;
}
