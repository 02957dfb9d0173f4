import type { Cell, Row } from '../../plan/table.js';

export function quote(...names: (string | undefined)[]): string {
  return names.flatMap((name) => (name === undefined ? [] : `"${name.replaceAll('"', '""')}"`)).join('.');
}

/** The text of an array, for use as a parameter. */
export function arrayOf(items: Iterable<Cell | number>): string {
  const elements = Array.from(items, (item) => (item === null ? 'NULL' : `"${escaped(String(item))}"`));
  return `{${elements.join()}}`;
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
