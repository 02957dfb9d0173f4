import { unsupported } from '../../../plan/issue.js';
import { paced } from '../../../plan/pacing.js';
import type { Cell } from '../../../plan/table.js';
import { plainType, type SqlType, type TypedField } from '../../catalog/types.js';
import { arrayOf, parseRows } from '../../wire/sql.js';
import { OrderMatters } from '../bulk.js';
import type { Prediction } from '../prediction.js';
import { withDerivedValues } from '../sequences/derived-values.js';
import { isNarrow } from '../sequences/id-uses.js';
import { castForColumn } from '../writes/new-row.js';
import type { Lanes, Place, Values, Variable } from './variables.js';

/** Gives a variable, or a field of one, the value in the only field of `values`. */
export async function assign(
  prediction: Prediction,
  place: Place,
  values: Values,
  lanes: Lanes,
): Promise<void> {
  const { variable, field } = place;
  if (field !== undefined || variable.kind === 'scalar') {
    const { cells, isDerived } = await convert(prediction, values, 0, variable.fields[field ?? 0]!);
    return paced(
      variable.setField(lanes, field ?? 0, (at) => cells[at]!, isDerived || values.unknown.length > 0),
    );
  }

  const { baseType } = values.fields[0]!;
  const rows = values.rows.map((row) => (row?.[0] ? parseRows(row[0])[0]! : null));
  const sample = rows.find((row) => row !== null);
  if (!sample) return lanes.forEach((lane) => variable.set(lane, null));
  const fields = baseType === 'record' ? undefined : await prediction.catalog.types.fieldsOf(baseType);
  if (!fields && variable.kind === 'record') throw unsupported('A record whose fields have no names');
  const earlier = lanes.map((lane) => [variable.row(lane), variable.unknown[lane]] as const);
  const untyped = sample.map(() => ({ name: '', ...plainType('text') }));
  await assignRow(prediction, variable, { fields: fields ?? untyped, rows, unknown: [] }, lanes, baseType);
  if (values.unknown.length === 0) return;
  // Something unknown went into the row, but a field that is still what it was is as known as it was.
  lanes.forEach((lane, at) => {
    const [before, unknown] = earlier[at]!;
    const isUnknown = (cell: Cell, position: number): unknown =>
      cell !== (before?.[position] ?? null) || unknown?.includes(position);
    variable.unknown[lane] = variable
      .row(lane)
      ?.flatMap((cell, position) => (isUnknown(cell, position) ? position : []));
  });
}

/** `INTO`: a row or a record takes all the fields, and the targets of a list one each. */
export async function assignInto(
  prediction: Prediction,
  places: readonly Place[],
  { fields, rows, unknown }: Values,
  lanes: Lanes,
): Promise<void> {
  const [{ variable, field }] = places as [Place];
  if (field === undefined && variable.kind !== 'scalar') {
    const nothing = fields.map(() => null);
    return assignRow(
      prediction,
      variable,
      { fields, unknown, rows: rows.map((row) => row ?? nothing) },
      lanes,
    );
  }
  for (const [at, place] of places.entries()) {
    const column = {
      fields: [fields[at] ?? { name: '', ...plainType('text') }],
      rows: rows.map((row) => [row?.[at] ?? null]),
      unknown: unknown.includes(at) ? [0] : [],
    };
    await assign(prediction, place, column, lanes);
  }
}

/** Copies a variable to another of the same type, with no query. Returns false if their types differ. */
export function copy(from: Variable, to: Variable, lanes: Lanes): boolean {
  if (!from.rowType || (to.kind !== 'record' && to.rowType !== from.rowType)) return false;
  if (to.kind === 'record') reshape(to, from.fields, from.rowType, lanes);
  for (const lane of lanes) to.set(lane, from.row(lane), from.unknown[lane]);
  return true;
}

async function assignRow(
  prediction: Prediction,
  variable: Variable,
  values: Values,
  lanes: Lanes,
  rowType?: string,
): Promise<void> {
  if (variable.kind === 'record') reshape(variable, values.fields, rowType, lanes);
  const isSameType = variable.kind === 'record' || variable.rowType === rowType;
  const columns: Converted[] = [];
  for (const [at, field] of isSameType ? [] : variable.fields.entries())
    columns.push(await convert(prediction, values, at, field));
  const unknown = [...values.unknown, ...columns.flatMap(({ isDerived }, at) => (isDerived ? at : []))];
  lanes.forEach((lane, at) => {
    const row = values.rows[at] ?? null;
    variable.set(lane, isSameType ? row : row && columns.map(({ cells }) => cells[at]!), unknown);
  });
}

/** The lanes share a record's fields, so one of them cannot give it others while the rest hold a value. */
function reshape(
  record: Variable,
  fields: readonly TypedField[],
  rowType: string | undefined,
  lanes: Lanes,
): void {
  const shapeOf = (list: readonly TypedField[]): string =>
    list.map(({ name, baseType }) => name + baseType).join();
  const isHeldElsewhere = (): boolean => {
    const own = new Set(lanes);
    return record.rows.some((row, lane) => row && !own.has(lane));
  };
  if (shapeOf(record.fields) !== shapeOf(fields) && isHeldElsewhere()) throw new OrderMatters();
  [record.fields, record.rowType] = [fields, rowType];
}

/** `isDerived` is true if the type had no room for a provisional id. */
type Converted = Readonly<{ cells: readonly Cell[]; isDerived: boolean }>;

/** One field of some values, as an assignment to this type leaves it. */
async function convert(
  prediction: Prediction,
  { fields, rows }: Values,
  field: number,
  to: SqlType,
): Promise<Converted> {
  const cells = rows.map((row) => row?.[field] ?? null);
  const from = fields[field]?.baseType;
  const distinct = from === undefined || from === to.type ? [] : [...new Set(cells)];
  if (distinct.every((cell) => cell === null)) return { cells, isDerived: false };
  const hasCast = from === to.baseType || (await prediction.catalog.types.hasCast(from!, to.baseType));
  const text = `SELECT ${castForColumn(to, hasCast ? `given::${from}` : 'given')} FROM unnest($1::text[]) AS given`;
  const { outcome, settled } = await withDerivedValues(prediction, {
    use: isNarrow(to) && distinct.some((cell) => prediction.provisional.areIn(cell)) ? 'copies' : undefined,
    evaluate: () => prediction.likely.query(text, [arrayOf(distinct)]),
    rowsOf: (result) => result.rows,
    typesOf: () => [to],
  });
  const converted = settled?.map((row) => row.cells) ?? outcome.rows;
  const results = new Map(distinct.map((cell, at) => [cell, converted[at]![0] ?? null]));
  const isDerived = settled?.some(({ derived }) => derived.length > 0) ?? false;
  return { cells: cells.map((cell) => results.get(cell)!), isDerived };
}
