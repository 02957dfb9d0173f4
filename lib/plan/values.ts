import type { Json } from './json.js';
import type { Value } from './plan.js';
import type { Cell, ColumnShape, ValueKind } from './table.js';
import { toIsoTimestamp } from './tokens.js';

const ARRAY_PART = /[{}]|"[^"\\]*(?:\\.[^"\\]*)*"|[^{},]+/gs;
const JSON_SCALAR = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const MARKER = /^\$(?:unknown|hidden|json)$/;

/** A cell as JSON, losing nothing: what a JSON number or `Date` would round stays text. */
export function toValue({ kind, array }: ColumnShape, cell: Cell): Value {
  if (cell === null) return null;
  return array ? toArray(kind, cell) : toScalar(kind, cell);
}

function toScalar(kind: ValueKind, text: string): Value {
  switch (kind) {
    case 'boolean':
      return text === 't';
    case 'number':
      return Number.isFinite(Number(text)) && text !== '-0' ? Number(text) : text;
    case 'json':
      return isPlainJson(text) ? (JSON.parse(text) as Json) : { $json: text };
    case 'timestamp':
      return toIsoTimestamp(text);
    case 'text':
      return text;
  }
}

/** False for JSON's own null, for a number that a double would round, and for a lookalike of a marker. */
function isPlainJson(text: string): boolean {
  const scalars = text.match(JSON_SCALAR) ?? [];
  return (
    text.trim() !== 'null' &&
    scalars.every((scalar) =>
      scalar[0] === '"' ? !MARKER.test(JSON.parse(scalar) as string) : survivesAsNumber(scalar),
    )
  );
}

function survivesAsNumber(text: string): boolean {
  const digits = (number: string): string => number.replace(/e.*/i, '').replaceAll(/^[-0.]+|\.|[0.]+$/g, '');
  return digits(text) === digits(String(Number(text)));
}

function toArray(kind: ValueKind, text: string): Value {
  // An array with its own lower bound starts with "[", and JSON has no way to say that.
  if (text[0] !== '{') return text;
  const open: Value[][] = [[]];
  for (const [part] of text.matchAll(ARRAY_PART)) {
    if (part === '{') open.push([]);
    else if (part === '}') open.at(-2)!.push(open.pop()!);
    else if (part === 'NULL') open.at(-1)!.push(null);
    else
      open
        .at(-1)!
        .push(toScalar(kind, part[0] === '"' ? part.slice(1, -1).replaceAll(/\\(.)/gs, '$1') : part));
  }
  return open[0]![0]!;
}
