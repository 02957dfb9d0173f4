import type { Cell, Row } from '../../plan/table.js';

/** Quotes a dotted name and skips missing parts: `quote('a', undefined, 'b')` is `"a"."b"`. */
export function quote(...names: (string | undefined)[]): string {
  return names.flatMap((name) => (name === undefined ? [] : `"${name.replaceAll('"', '""')}"`)).join('.');
}

/** The text of an array, for use as a parameter. */
export function arrayOf(items: Iterable<Cell | number>): string {
  const elements = Array.from(items, (item) => (item === null ? 'NULL' : `"${escaped(String(item))}"`));
  return `{${elements.join()}}`;
}

/** The text of a row, which `parseRows` reads. */
export function rowLiteral(row: Row): string {
  return `(${row.map((cell) => (cell === null ? '' : `"${cell.replaceAll(/["\\]/g, '$&$&')}"`)).join()})`;
}

/** A `SELECT` that yields these columns of rows held in memory, and its parameters: one array for each column. */
export function selectRows(
  { columns }: Readonly<{ columns: readonly { type: string }[] }>,
  positions: readonly number[],
  rows: readonly Row[],
): [text: string, values: string[]] {
  const outputs = positions.map((at) => `c${at}::${columns[at]!.type}`).join(', ');
  const arrays = positions.map((_position, at) => `$${at + 1}::text[]`).join(', ');
  const text = `SELECT ${outputs} FROM unnest(${arrays}) AS u(${positions.map((at) => `c${at}`).join(', ')})`;
  return [text, positions.map((at) => arrayOf(rows.map((row) => row[at] ?? null)))];
}

function escaped(text: string): string {
  return /["\\]/.test(text) ? text.replaceAll(/["\\]/g, '\\$&') : text;
}

/** Reads rows from their text form, `(1,"a b",)`. Several may follow one another. */
export function parseRows(text: string): Row[] {
  const rows: Row[] = [];
  let cells: Cell[] = [];
  for (let at = 1; at < text.length;) {
    let end = at;
    if (text[at] === '"') {
      for (end = text.indexOf('"', at + 1); text[end + 1] === '"';) end = text.indexOf('"', end + 2);
      const quoted = text.slice(at + 1, end++);
      cells.push(/["\\]/.test(quoted) ? quoted.replaceAll(/(["\\])\1/g, '$1') : quoted);
    } else {
      while (text[end] !== ',' && text[end] !== ')') end++;
      cells.push(end === at ? null : text.slice(at, end));
    }
    at = end + 1;
    if (text[end] === ')') {
      rows.push(cells);
      cells = [];
      at++;
    }
  }
  return rows;
}
