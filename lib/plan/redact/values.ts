import { isDeepStrictEqual } from 'node:util';
import { parse as parseArray } from 'postgres-array';
import { withoutEscapedQuotes, type Json } from '../json.js';
import { MARKER } from '../markers.js';
import { isDeeperText, MAX_DEPTH } from '../nesting.js';
import type { Value } from '../plan.js';
import type { Cell, ColumnView, Row, TableView } from '../table.js';
import { toIsoTimestamp } from '../unknowns/tokens.js';
import {
  HIDDEN,
  hideCredentials,
  holdsCredential,
  isNameField,
  isSecretPair,
  isValueField,
  type Mask,
} from './credentials.js';

const JSON_SCALAR = /"[^"]*"|-?\d[\d.eE+-]*/g;

const unmasked: Mask = (text) => text;

type ColumnForm = Pick<ColumnView, 'kind' | 'array' | 'named'>;

/**
 * A cell as JSON, judged with the rest of its row: it is hidden too if another cell names it as a credential, as in
 * a table of settings, or if it is generated from a cell that is hidden whole.
 */
export function valueAt(table: TableView, row: Row, position: number, mask: Mask = unmasked): Value {
  const column = table.columns[position]!;
  const value = toValue(column, row[position] ?? null, mask);
  if (column.named || value === null) return value;
  if (column.inputs.some((input) => valueAt(table, row, input, mask) === HIDDEN)) return HIDDEN;
  if (!isValueField(column.name)) return value;
  const names = table.columns.flatMap(({ name }, at) =>
    at !== position && isNameField(name) ? (row[at] ?? []) : [],
  );
  return isSecretPair(names, value, mask) ? HIDDEN : value;
}

/** Whether a plan hides this cell, or part of it, as a credential. */
export function hidesCredential(table: TableView, row: Row, position: number, mask: Mask): boolean {
  const whole = toValue({ ...table.columns[position]!, named: true }, row[position] ?? null);
  return !isDeepStrictEqual(valueAt(table, row, position, mask), whole);
}

/** A cell as JSON, losing nothing but credentials: what a JSON number or `Date` would round stays text. */
export function toValue(column: ColumnForm, cell: Cell, mask: Mask = unmasked): Value {
  if (cell === null) return null;
  return column.array ? toArray(column, cell, mask) : toScalar(column, cell, mask);
}

function toScalar({ kind, named }: ColumnForm, text: string, mask: Mask): Value {
  switch (kind) {
    case 'boolean':
      return text === 't';
    case 'number':
      return Number.isFinite(Number(text)) && text !== '-0' ? Number(text) : text;
    case 'json': {
      if (!isPlainJson(text)) return !named && holdsCredential(text, mask) ? HIDDEN : { $json: text };
      const document = JSON.parse(text) as Json;
      if (!named) return hideCredentials(document, mask);
      return isDeeperText(text, MAX_DEPTH) ? { $json: text } : document;
    }
    case 'timestamp':
      return toIsoTimestamp(text);
    case 'text':
      return named ? text : hideCredentials(text, mask);
  }
}

/** False for JSON's own null, for a number that a double would round, and for a lookalike of a marker. */
function isPlainJson(text: string): boolean {
  const survives = (scalar: string): boolean =>
    scalar[0] === '"' ? !MARKER.test(JSON.parse(scalar) as string) : survivesAsNumber(scalar);
  return text.trim() !== 'null' && (withoutEscapedQuotes(text).match(JSON_SCALAR) ?? []).every(survives);
}

function survivesAsNumber(text: string): boolean {
  const digits = (number: string): string =>
    /[1-9](?:\d*[1-9])?/.exec(number.replaceAll(/e.*|\./gi, ''))?.[0] ?? '';
  return digits(text) === digits(String(Number(text)));
}

function toArray(column: ColumnForm, text: string, mask: Mask): Value {
  // An array with its own lower bound starts with "[", and JSON has no way to say that.
  if (text[0] !== '{') {
    if (!text.includes('{')) return text;
    const elements = text.slice(text.indexOf('{'));
    const shown = toArray(column, elements, mask);
    return isDeepStrictEqual(shown, toArray({ ...column, named: true }, elements, mask)) ? text : HIDDEN;
  }
  // The elements are checked together, since one can be the name of the next: `{password,hunter2}`.
  if (column.kind === 'text' && !column.named)
    return hideCredentials(toArray({ ...column, named: true }, text, mask), mask);
  return parseArray(text, (element) => toScalar(column, element, mask));
}
