import { positionsWhere } from '../../plan/table.js';
import { positionsNamed } from '../catalog/table.js';
import { quote } from '../sql.js';
import type { Assignment } from '../syntax/clauses.js';
import { columnNames } from '../syntax/tree.js';
import { yieldsVaryingValue } from '../volatility.js';
import { admitDefaults, assign, defaultOf, defaultVaries, givenColumns, newRows } from './new-row.js';
import type { Rewriter } from './rewriter.js';
import type { WriteStatement } from './write.js';

export interface SetClause {
  readonly updated: readonly number[];
  readonly unknown: readonly number[];
  readonly sources: ReadonlyMap<number, readonly number[]>;
  /** An expression for the text of the new row, to be evaluated where the old one is in scope. */
  readonly newRow: (rewriter: Rewriter, returning?: string) => string;
}

/** The `SET` of an `UPDATE`, or of `ON CONFLICT DO UPDATE`. */
export async function setClauseOf({
  prediction,
  table,
  clauses,
  target,
}: WriteStatement): Promise<SetClause> {
  const byName = new Map(clauses.set.map((assignment) => [assignment.column, assignment]));
  const isDefault = (name: string): boolean => 'SetToDefault' in (byName.get(name)?.node ?? {});
  await admitDefaults(
    prediction,
    table.columns.filter(({ name }) => isDefault(name)),
  );
  const updated = positionsNamed(table, byName.keys());

  const newRow = (rewriter: Rewriter, returning?: string): string => {
    const values = givenColumns(table).map((column) => {
      const assignment = byName.get(column.name);
      if (!assignment) return quote(target.alias, column.name);
      if (isDefault(column.name)) return assign(column, defaultOf(rewriter.query, column));
      return assign(
        column,
        assignment.output === undefined ? rewriter.render(assignment.span) : outputName(assignment),
      );
    });
    const subqueries = clauses.set
      .filter(({ output }) => output === 0)
      .map(({ span }) => {
        const outputs = clauses.set.filter((assignment) => assignment.span === span).map(outputName);
        return `LEFT JOIN ${rewriter.render(span)} AS "#${span[0]}"(${outputs.join(', ')}) ON true`;
      });
    // Mentioning the old row makes the server evaluate this for each row, even when every column is assigned.
    const given = `SELECT ${values.join(', ')}
      FROM (SELECT ${quote(target.alias, table.columns[0]!.name)} AS "#old" OFFSET 0) AS "#row" ${subqueries.join(' ')}`;
    return `(${newRows(table, given, target.alias, returning)})`;
  };

  return {
    updated,
    newRow,
    unknown: positionsWhere(table, (column) =>
      isDefault(column.name)
        ? defaultVaries(prediction, column)
        : yieldsVaryingValue(prediction.catalog, byName.get(column.name)?.node),
    ),
    sources: new Map(
      updated.map((at) => [
        at,
        positionsNamed(table, columnNames(byName.get(table.columns[at]!.name)!.node)),
      ]),
    ),
  };
}

function outputName({ span, output }: Assignment): string {
  return `"#${span[0]}.${output}"`;
}
