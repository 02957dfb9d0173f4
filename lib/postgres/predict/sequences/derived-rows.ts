import type { Row } from '../../../plan/table.js';
import { affectedBy, type Column, type Table } from '../../catalog/table.js';
import type { CheckedStatement, ReadResult } from '../../session/run.js';
import { parseExpression } from '../../syntax/statement.js';
import type { Change, Prediction } from '../prediction.js';
import { parameterGridOf } from '../writes/parameter-rows.js';
import type { DirectChanges, WriteStatement } from '../writes/write.js';
import { withDerivedValues, type Evaluation } from './derived-values.js';
import { computesFromIds, isNarrow, isNextval } from './id-uses.js';

/** The rows that a write proposes, with whatever it computes from a provisional id marked as unknown. */
export async function withDerivedCells(
  write: WriteStatement,
  propose: () => Promise<DirectChanges>,
): Promise<DirectChanges> {
  const { prediction, table, description } = write;
  const { overlay, catalog } = prediction;
  const { outcome, settled } = await withDerivedValues(prediction, {
    use: useOfIds(write),
    evaluate: propose,
    keyWidth: 1,
    rowsOf: ({ batch, returned }) =>
      batch.rows.map(({ id, before, after }, at) => [
        before && id,
        ...(after ?? before)!,
        ...(returned[at] ?? []),
      ]),
    typesOf: async () => [
      table.columns[0]!,
      ...table.columns,
      ...(await catalog.types.of(description.fields)),
    ],
  });
  if (!settled) return outcome;

  const { batch } = outcome;
  const width = table.columns.length;
  const assigned = affectedBy(table, batch.updated ?? []);
  const isPending = overlay.changedThrough(table)?.oid === table.oid;
  const rows = batch.rows.map((change, at): Change => {
    const { cells, derived } = settled[at]!;
    const before = change.before && ((isPending && overlay.get(table, change.id)?.current) || change.before);
    const isNew = (position: number): boolean => !before || assigned.includes(position);
    const after = table.columns.map(
      (_column, place) => (isNew(place) ? cells[place + 1] : before![place]) ?? null,
    );
    const unknown = derived.map((place) => place - 1).filter((place) => place < width && isNew(place));
    return { ...withUnknown(change, unknown), before, after: change.after && after };
  });
  const returned = outcome.returned.map((_row, at) =>
    write.returnsColumns
      ? write.returned((rows[at]!.after ?? rows[at]!.before)!, undefined)
      : settled[at]!.cells.slice(width + 1),
  );
  return { ...outcome, batch: { ...batch, rows }, returned };
}

/** The same for the updates of an upsert, which are by the position of the proposed row. */
export async function withDerivedUpdates(
  write: WriteStatement,
  evaluate: () => Promise<Map<number, Change>>,
): Promise<Map<number, Change>> {
  const { prediction, table, updated } = write;
  let probes: number[] | undefined;
  const { batch } = await withDerivedCells(write, async () => {
    const updates = await evaluate();
    probes ??= [...updates.keys()];
    // The cells that an update leaves alone have not been through the query, where a guess's ids are put in.
    const rows = Array.from(updates.values(), (change) => ({
      ...change,
      after: change.after!.map((cell) => prediction.likely.asSent(cell)),
    }));
    return {
      batch: { table, cause: prediction.origin.cause, rows, updated },
      returned: [],
    };
  });
  return new Map(batch.rows.map((change, at) => [probes![at]!, change]));
}

/** A query's result, with the fields that it computes from a provisional id listed. */
export async function withDerivedFields(
  prediction: Prediction,
  { statement, values }: CheckedStatement,
  answer: () => Promise<ReadResult>,
): Promise<ReadResult> {
  const { provisional, catalog } = prediction;
  const hasIds = provisional.values.size > 0 || statement.references.calls.some(isNextval);
  const { outcome, settled } = await withDerivedValues(prediction, {
    use: hasIds && computesFromIds(provisional, statement.node, values) ? 'computes' : undefined,
    evaluate: answer,
    rowsOf: ({ rows }) => rows,
    typesOf: ({ fields }) => catalog.types.of(fields),
  });
  if (!settled) return outcome;
  const derived = [...new Set(settled.flatMap((row) => row.derived))];
  const rows = settled.map(({ cells }) => cells);
  return { ...outcome, rows, derived, sawPending: outcome.sawPending === true || derived.length > 0 };
}

/** The rows with the generated columns that `generate` gives them. */
export async function withGeneratedCells(
  prediction: Prediction,
  table: Table,
  changes: readonly Change[],
  generate: () => Promise<readonly Row[]>,
): Promise<Change[]> {
  const holdsId = (at: number): boolean =>
    changes.some(({ after }) => prediction.provisional.areIn(after![at]));
  const { outcome, settled } = await withDerivedValues(prediction, {
    use: table.columns.some(({ inputs }) => inputs.some(holdsId)) ? 'computes' : undefined,
    evaluate: generate,
    rowsOf: (rows) => rows,
    typesOf: () => table.columns,
  });
  const isGenerated = (at: number): unknown => table.columns[at]!.generated;
  return changes.map((change, at) => {
    if (!settled) return { ...change, after: outcome[at]! };
    const { cells, derived } = settled[at]!;
    const after = cells.map((cell, place) => (isGenerated(place) ? cell : change.after![place]!));
    return { ...withUnknown(change, derived.filter(isGenerated)), after };
  });
}

/** Whether a row has a derived value in one of these columns, so that no key on them can be judged. */
export function isDerivedIn(
  { provisional }: Prediction,
  change: Change,
  columns: readonly number[],
): boolean {
  const isDerived = (at: number): boolean =>
    columns.includes(at) && provisional.derived.has(change.after![at]!);
  return provisional.derived.size > 0 && change.unknown?.some(isDerived) === true;
}

function callsFunction(column: Column): boolean {
  return column.default !== null && parseExpression(column.default).references.calls.length > 0;
}

function withUnknown(change: Change, added: readonly number[]): Change {
  return added.length === 0
    ? change
    : { ...change, unknown: [...new Set([...(change.unknown ?? []), ...added])] };
}

function useOfIds({
  prediction: { provisional },
  table,
  call,
  node,
}: WriteStatement): Evaluation<unknown>['use'] {
  const { statement, values } = call;
  const isInsert = statement.type === 'InsertStmt';
  const draws = (column: Column): boolean =>
    isInsert && (column.serial || /\bnextval\(/.test(column.default ?? ''));
  const drawsItself = statement.references.calls.some(isNextval);
  if (provisional.values.size === 0 && !drawsItself && !table.columns.some(draws)) return undefined;

  const isGivenIds = (): boolean => drawsItself || values.some((value) => provisional.areIn(value));
  const isDrawn = (name: string): boolean =>
    table.columns.some((column) => column.name === name && draws(column));
  const computes = (column: Column): boolean => {
    const sql = column.generated ?? (draws(column) && !column.serial ? column.default : null);
    const holdsId = (name: string): boolean => isDrawn(name) || isGivenIds();
    return sql !== null && computesFromIds(provisional, parseExpression(sql).node, [], holdsId);
  };
  const tree =
    isInsert && !node.onConflictClause && parameterGridOf(node) ? node.returningClause : statement.node;
  if (computesFromIds(provisional, tree, values, isDrawn) || table.columns.some(computes)) return 'computes';

  const narrow = table.columns.filter(isNarrow);
  const copiesRows = provisional.values.size > 0 && (statement.references.relations.length > 0 || !isInsert);
  const mayOverflow = narrow.some((column) => column.generated ?? (draws(column) || callsFunction(column)));
  return narrow.length > 0 && (mayOverflow || copiesRows || isGivenIds()) ? 'copies' : undefined;
}
