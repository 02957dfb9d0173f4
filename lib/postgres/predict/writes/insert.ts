import type { Node } from 'libpg-query';
import { mapInSteps, paced } from '../../../plan/pacing.js';
import { positionsWhere } from '../../../plan/table.js';
import { inUtc, type Column } from '../../catalog/table.js';
import { yieldsVaryingValue } from '../../catalog/volatility.js';
import { keysOf, partOfColumn, type Expression } from '../../syntax/clauses.js';
import { unwrap, unwrapAll } from '../../syntax/tree.js';
import type { Rewriter } from '../rewrite/rewriter.js';
import { withDerivedCells } from '../sequences/derived-rows.js';
import {
  castForColumn,
  checkDefaults,
  defaultOf,
  defaultVaries,
  givenColumns,
  selectNewRows,
  withKeySet,
} from './new-row.js';
import { fitsArrays, parameterGridOf, selectFromArrays } from './parameter-rows.js';
import type { DirectChanges, WriteStatement } from './write.js';

/** How a listed column gets its value in one row. */
type ValueOrigin = 'default' | 'known' | 'varying';

/** Where an `INSERT` takes its rows from. */
interface RowSource {
  /** For each row of `VALUES`, or once for a query. */
  readonly origins: readonly (readonly ValueOrigin[])[];
  /** The values are sent as arrays, so `select` uses none of the statement's own parameters. */
  readonly usesArrays?: boolean;
  /** A query for the value of each of `givenColumns`. */
  readonly select: (rewriter: Rewriter) => string;
}

/** The rows that an `INSERT` proposes. With `ON CONFLICT`, what becomes of them is decided afterwards. */
export function predictInsert(write: WriteStatement): Promise<DirectChanges> {
  return withDerivedCells(write, () => proposeRows(write));
}

async function proposeRows(write: WriteStatement): Promise<DirectChanges> {
  const { prediction, table, target, node } = write;
  const listed = listedColumns(write);
  const ignoresIdentity = node.override === 'OVERRIDING_USER_VALUE';
  const placeOf = (column: Column): number =>
    ignoresIdentity && column.identity ? -1 : listed.indexOf(column);
  const { origins, usesArrays, select } = await sourceOf(write, listed, givenColumns(table).map(placeOf));
  const places = table.columns.map(placeOf);
  const takesDefault = (row: readonly ValueOrigin[], at: number): boolean =>
    (row[places[at]!] ?? 'default') === 'default';

  const defaulted = table.columns.filter(
    ({ generated }, at) => !generated && origins.some((row) => takesDefault(row, at)),
  );
  await checkDefaults(prediction, defaulted);
  const evaluatesReturning = write.returnsAtOnce;
  const rewriter = write.rewriter({ withoutParameters: usesArrays === true && !evaluatesReturning });
  const returning = evaluatesReturning ? write.returning(rewriter) : undefined;
  const text = selectNewRows(table, select(rewriter), target.alias, returning);
  const { rows } = await write.select(rewriter, text);

  const varies = table.columns.map(
    (column) => defaulted.includes(column) && defaultVaries(prediction, column),
  );
  const anyUnknown = varies.includes(true) || origins.some((row) => row.includes('varying'));
  const unknownIn = (row: readonly ValueOrigin[]): number[] =>
    positionsWhere(table, (_column, at) =>
      takesDefault(row, at) ? varies[at] : row[places[at]!] === 'varying',
    );
  const unknowns = anyUnknown ? origins.map(unknownIn) : [];
  const inserted = positionsWhere(table, (_column, at) => origins.some((row) => !takesDefault(row, at)));
  return {
    returned: node.onConflictClause
      ? []
      : await paced(mapInSteps(rows, (row) => write.returned(row, returning && row.at(-1)!))),
    batch: {
      table,
      cause: prediction.origin.cause,
      ordered: true,
      inserted,
      fromSequence: positionsWhere(table, ({ serial }, at) => serial && !inserted.includes(at)),
      rows: await paced(
        mapInSteps(rows, (row, at) => ({
          id: prediction.overlay.newId(),
          before: null,
          after: inUtc(table, returning ? row.slice(0, -1) : row),
          unknown: unknowns[at] ?? unknowns[0],
        })),
      ),
    },
  };
}

function listedColumns(write: WriteStatement): readonly Column[] {
  const { table, view, node } = write;
  if (!node.cols && !view) return table.columns;
  const named = node.cols ? unwrapAll(node.cols, 'ResTarget') : view!.columns;
  return named.map(({ name }) => write.columnNamed(name!));
}

/** `places` gives, for each of `givenColumns`, its place among the listed ones. */
async function sourceOf(
  write: WriteStatement,
  listed: readonly Column[],
  places: readonly number[],
): Promise<RowSource> {
  const { table, node, call, prediction } = write;
  const columns = givenColumns(table);
  const grid = parameterGridOf(node);
  if (grid && grid.length > 1 && fitsArrays(listed, grid, call.values)) {
    return {
      origins: grid.map((row) => row.map((source) => (source === null ? 'default' : 'known'))),
      usesArrays: true,
      select: ({ query }) => selectFromArrays(query, columns, places, grid, call.values),
    };
  }

  const originOf = (value: Node | undefined): ValueOrigin => {
    if (value && 'SetToDefault' in value) return 'default';
    return yieldsVaryingValue(prediction.catalog, value) ? 'varying' : 'known';
  };
  const keys = unwrapAll(node.cols, 'ResTarget').map(keysOf);
  if (new Set(listed).size < listed.length) throw partOfColumn();
  const list = ({ query }: Rewriter, valueAt: (place: number) => string | undefined): string =>
    columns
      .map((column, at) => {
        const value = valueAt(places[at]!) ?? defaultOf(query, column);
        return castForColumn(column, withKeySet(column, 'NULL::jsonb', keys[places[at]!] ?? [], value));
      })
      .join(', ');
  const { source } = write.clauses;
  if (Array.isArray(source)) {
    const render = (rewriter: Rewriter, value: Expression | undefined): string | undefined =>
      value && !('SetToDefault' in value.node) ? rewriter.render(value.span) : undefined;
    return {
      origins: source.map((row) => row.map((value) => originOf(value.node))),
      select: (rewriter) => {
        const lists = source.map((row) => list(rewriter, (place) => render(rewriter, row[place])));
        return lists.length === 1
          ? `SELECT ${lists[0]}`
          : `SELECT * FROM (VALUES (${lists.join('), (')})) AS "#values"`;
      },
    };
  }

  const branches = outputsOf(source.node);
  const length = (node.cols ?? branches[0])?.length ?? (await widthOf(write, source));
  const names = Array.from({ length }, (_output, at) => `"#${at}"`);
  const varies = (at: number): boolean => branches.some((branch) => originOf(branch[at]) === 'varying');
  return {
    origins: [names.map((_name, at) => (varies(at) ? 'varying' : 'known'))],
    select: (rewriter) =>
      `SELECT ${list(rewriter, (place) => names[place])} FROM (${rewriter.render(source.span)}) AS "#source"${length > 0 ? `(${names.join(', ')})` : ''}`,
  };
}

/** How many columns a query has. With fewer than the table, the rest take their defaults. */
async function widthOf(write: WriteStatement, { span }: Expression): Promise<number> {
  const rewriter = write.rewriter();
  const text = `SELECT * FROM (${rewriter.render(span)}) AS "#source" WHERE false`;
  return (await write.select(rewriter, text)).fields.length;
}

/** The output expressions of each branch of a query. A branch with a star is left out, as its width is unknown. */
function outputsOf(node: Node): Node[][] {
  const { larg, rarg, targetList = [], valuesLists } = unwrap(node, 'SelectStmt')!;
  if (larg && rarg) return [larg, rarg].flatMap((branch) => outputsOf({ SelectStmt: branch }));
  if (valuesLists) return unwrapAll(valuesLists, 'List').map(({ items }) => items!);
  const outputs = unwrapAll(targetList, 'ResTarget').map(({ val }) => val!);
  return outputs.some(isStar) ? [] : [outputs];
}

/** `*`, `name.*` or `(expression).*`. */
function isStar(output: Node): boolean {
  const parts = unwrap(output, 'ColumnRef')?.fields ?? unwrap(output, 'A_Indirection')?.indirection;
  return parts?.some((part) => 'A_Star' in part) === true;
}
