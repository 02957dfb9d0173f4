import { namesCredential } from './column-names.js';
import type { Json } from './json.js';
import type { Value } from './plan.js';
import type { Cell, ColumnView } from './table.js';
import { toIsoTimestamp } from './tokens.js';

const ARRAY_PART = /[{}]|"[^"\\]*(?:\\.[^"\\]*)*"|[^{},]+/gs;
const JSON_SCALAR = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const MARKER = /^\$(?:unknown|hidden|json)$/;
/** A key in the text of JSON or of an hstore. */
const KEY = /"([\w .-]{1,64})\\?"\s*(?::|=>)/g;

export const HIDDEN = { $hidden: true } as const;

type Column = Pick<ColumnView, 'kind' | 'array' | 'named'>;

/** A cell as JSON, losing nothing but credentials: what a JSON number or `Date` would round stays text. */
export function toValue(column: Column, cell: Cell): Value {
  if (cell === null) return null;
  return column.array ? toArray(column, cell) : toScalar(column, cell);
}

function toScalar(column: Column, text: string): Value {
  switch (column.kind) {
    case 'boolean':
      return text === 't';
    case 'number':
      return Number.isFinite(Number(text)) && text !== '-0' ? Number(text) : text;
    case 'json':
      if (!isPlainJson(text)) return holdsCredential(column, text) ? HIDDEN : { $json: text };
      return JSON.parse(text, holdsCredential(column, text) ? hideCredential : undefined) as Json;
    case 'timestamp':
      return toIsoTimestamp(text);
    case 'text':
      return holdsCredential(column, text) ? HIDDEN : text;
  }
}

function holdsCredential({ named }: Column, text: string): boolean {
  return !named && /^\s*["[{]/.test(text) && [...text.matchAll(KEY)].some(([, key]) => namesCredential(key!));
}

function hideCredential(key: string, value: unknown): unknown {
  return value !== null && typeof value !== 'boolean' && namesCredential(key) ? HIDDEN : value;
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

function toArray(column: Column, text: string): Value {
  // An array with its own lower bound starts with "[", and JSON has no way to say that.
  if (text[0] !== '{') return holdsCredential(column, text) ? HIDDEN : text;
  const open: Value[][] = [[]];
  for (const [part] of text.matchAll(ARRAY_PART)) {
    if (part === '{') open.push([]);
    else if (part === '}') open.at(-2)!.push(open.pop()!);
    else if (part === 'NULL') open.at(-1)!.push(null);
    else
      open
        .at(-1)!
        .push(toScalar(column, part[0] === '"' ? part.slice(1, -1).replaceAll(/\\(.)/gs, '$1') : part));
  }
  return open[0]![0]!;
}
