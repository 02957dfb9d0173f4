import type { Node } from 'libpg-query';
import { positionsWhere } from '../../plan/table.js';
import type { Column } from '../catalog/table.js';
import type { Expression } from '../syntax/clauses.js';
import { columnNames, unwrap, unwrapAll } from '../syntax/tree.js';
import { yieldsVaryingValue } from '../volatility.js';
import { admitDefaults, assign, defaultOf, defaultVaries, givenColumns, newRows } from './new-row.js';
import type { Rewriter } from './rewriter.js';
import type { Outcome, WriteStatement } from './write.js';

/** A value that the statement supplies. A column without one takes its default. */
interface Supplied {
  readonly sql: (rewriter: Rewriter) => string;
  readonly varies: boolean;
}

type Template = ReadonlyMap<Column, Supplied>;

/** The rows that an `INSERT` proposes. With `ON CONFLICT`, what becomes of them is decided afterwards. */
export async function predictInsert(write: WriteStatement): Promise<Outcome> {
  const { prediction, table, clauses, target, node } = write;
  const { source } = clauses;
  const templates = Array.isArray(source)
    ? source.map((row) =>
        templateOf(
          write,
          row.map((value) => listedValue(write, value)),
        ),
      )
    : [templateOf(write, selectedValues(write, source))];
  const defaulted = givenColumns(table).filter((column) =>
    templates.some((template) => !template.has(column)),
  );
  await admitDefaults(prediction, defaulted);

  const rewriter = write.rewriter();
  const lists = templates.map((template) =>
    givenColumns(table)
      .map((column) =>
        assign(column, template.get(column)?.sql(rewriter) ?? defaultOf(rewriter.query, column)),
      )
      .join(', '),
  );
  const given = !Array.isArray(source)
    ? `SELECT ${lists[0]} FROM (${rewriter.render(source.span)}) AS "#source"(${outputNames(write, source).join(', ')})`
    : lists.length === 1
      ? `SELECT ${lists[0]}`
      : `VALUES (${lists.join('), (')})`;
  const returning = node.onConflictClause ? undefined : write.returning(rewriter);
  const rows = (await write.select(rewriter, newRows(table, given, target.alias, returning))).rows.map(
    ([text]) => write.read(text!),
  );

  const varyingDefaults = defaulted.filter((column) => defaultVaries(prediction, column));
  const unknowns = templates.map((template) =>
    positionsWhere(table, (column) => template.get(column)?.varies ?? varyingDefaults.includes(column)),
  );
  const inserted = positionsWhere(table, (column) => templates.some((template) => template.has(column)));
  return {
    returned: rows.map(({ returned }) => returned),
    batch: {
      table,
      cause: { type: 'direct' },
      ordered: true,
      inserted,
      fresh: positionsWhere(table, ({ serial }, at) => serial && !inserted.includes(at)),
      rows: rows.map(({ row }, at) => ({
        id: prediction.overlay.newId(),
        before: null,
        after: row,
        unknown: unknowns[at] ?? unknowns[0],
      })),
    },
  };
}

function listedColumns({ table, node }: WriteStatement): readonly Column[] {
  const names = unwrapAll(node.cols, 'ResTarget').map(({ name }) => name);
  return node.cols
    ? names.map((name) => table.columns.find((column) => column.name === name)!)
    : table.columns;
}

function templateOf(write: WriteStatement, values: readonly (Supplied | undefined)[]): Template {
  const ignoresIdentity = write.node.override === 'OVERRIDING_USER_VALUE';
  return new Map(
    listedColumns(write).flatMap((column, at): [Column, Supplied][] =>
      values[at] && !(ignoresIdentity && column.identity) ? [[column, values[at]]] : [],
    ),
  );
}

function listedValue({ prediction }: WriteStatement, { node, span }: Expression): Supplied | undefined {
  if ('SetToDefault' in node) return undefined;
  const varies = !('ParamRef' in node) && yieldsVaryingValue(prediction.catalog, node);
  return { sql: (rewriter) => rewriter.render(span), varies };
}

function selectedValues(write: WriteStatement, source: Expression): Supplied[] {
  const outputs = outputsOf(source.node);
  return outputNames(write, source).map((name, at) => ({
    sql: () => `"#source".${name}`,
    varies: outputs.some((branch) => yieldsVaryingValue(write.prediction.catalog, branch[at])),
  }));
}

function outputNames(write: WriteStatement, source: Expression): string[] {
  const count = (write.node.cols ?? outputsOf(source.node)[0] ?? write.table.columns).length;
  return Array.from({ length: count }, (_output, at) => `"#${at}"`);
}

/** The output expressions of each branch of a query. A branch with a star is left out, as its width is unknown. */
function outputsOf(node: Node): Node[][] {
  const { larg, rarg, targetList = [], valuesLists } = unwrap(node, 'SelectStmt')!;
  if (larg && rarg) return [larg, rarg].flatMap((branch) => outputsOf({ SelectStmt: branch }));
  if (valuesLists) return unwrapAll(valuesLists, 'List').map(({ items }) => items!);
  const outputs = unwrapAll(targetList, 'ResTarget').map(({ val }) => val!);
  return outputs.some((output) => 'ColumnRef' in output && columnNames(output).has('*')) ? [] : [outputs];
}
